"""The owner's side of each channel, for the contract suite. Each module has one `Owner`."""

from dataclasses import dataclass, field

import pytest

from tests.rig import until


@dataclass
class Shown:
    """A message as the owner sees it now, with its markup read and its edits made."""

    id: str
    text: str
    buttons: dict = field(default_factory=dict)
    """By label: whatever `press` needs."""
    files: dict = field(default_factory=dict)
    bold: list = field(default_factory=list)
    edits: int = 0


class BaseOwner:
    can = frozenset()
    """Any of: say, reply, press, edit, type, get_files, send_files, pair, bold, long."""
    needs_code = False
    secret = None
    """The channel's credential, if it has one."""
    typing = 0
    """How often the owner has been shown that an answer is on its way."""

    async def start(self, rig):
        """Start the service. `rig.public_url` is where it can call the daemon back."""

    async def stop(self):
        pass

    def config(self, owner=True, secret=None):
        """The TOML of [channels.phone], ending inside that table."""
        raise NotImplementedError

    async def shown(self):
        """All that the daemon has sent, oldest first."""
        raise NotImplementedError

    async def say(self, text, reply_to=None, files=None, stranger=False):
        """`reply_to` is a Shown, and `files` has bytes by name. Works while the daemon is down."""
        raise NotImplementedError

    async def press(self, button, stranger=False):
        """`button` is a value of `Shown.buttons`."""
        raise NotImplementedError

    async def go_down(self):
        """Refuse everything, in a way that shows that nothing was sent."""
        raise NotImplementedError

    async def come_back(self):
        raise NotImplementedError

    async def sees(self, words):
        """The latest message with these words in it, once there is one."""

        async def found():
            return next((m for m in reversed(await self.shown()) if words in m.text), None)

        return await until(found)


def owner_fixture(make, public=False):
    """With `public`, the service can call the daemon back."""

    @pytest.fixture
    async def fixture(rig):
        owner = make()
        if public:
            rig.go_public()
        await owner.start(rig)
        yield owner
        await rig.close()
        await owner.stop()

    return fixture
