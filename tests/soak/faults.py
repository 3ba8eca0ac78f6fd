"""What goes wrong around the daemon, besides what the model and the shop do by themselves."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager

from tests.servers.dovecot import dovecot
from tests.soak.phones import FAULTS

DAY_S = 86400


@asynccontextmanager
async def down(party):
    """A sender or a phone."""
    async with party.turn:
        driver = getattr(party, "driver", None)
        await (party if driver else party.owner).go_down()
        yield
        await (driver or party.owner).come_back()


class Faults:
    def __init__(self, soak, random):
        self.soak, self.random, self._count = soak, random, soak.record.faults
        self._process = asyncio.Lock()
        self.kinds = [
            *(self.restart_broker, self.restart_mail_server, self.fill_disk, self.hang_mail),
            *(self.jump_ahead, self.jump_back, self.model_outage, self.source_outage),
            *[self.channel_outage] * 2,
            *[self.spoil_sends] * 4,
        ]

    async def _pause(self, most_s=2.0):
        await asyncio.sleep(self.random.uniform(0.1, most_s))

    async def kill(self):
        async with self._process:
            await asyncio.sleep(self.random.uniform(0, 0.1))
            await self.soak.launcher.kill()
            self._count["kill -9"] += 1
            await self.soak.launcher.start()

    async def fill_disk(self):
        async with self._process:
            self.soak.launcher.fill_disk()
            self._count["full disk"] += 1
            await self._pause(1)
            self.soak.launcher.fill_disk(False)

    async def restart_broker(self):
        async with down(self.soak.senders["mqtt"]):
            self._count["restart of the broker"] += 1
            await self._pause()

    async def restart_mail_server(self):
        async with AsyncExitStack() as stack:
            for party in filter(None, (self.soak.senders["email"], self.soak.phones.get("email"))):
                await stack.enter_async_context(party.turn)
            await asyncio.to_thread(dovecot("plain").restart)
            self._count["restart of the mail server"] += 1

    async def hang_mail(self):
        self.soak.senders["email"].driver.mailbox.freeze()
        self._count["hanging connection"] += 1

    async def jump_ahead(self):
        self.soak.clock.advance(self.random.choice([600, 3600, 7 * 3600]))
        self._count["jump of the clock"] += 1

    async def jump_back(self):
        """Never past midnight, so that the checker can tell whose day a call was."""
        clock = self.soak.clock
        clock.advance(-min(self.random.uniform(5, 90), clock.now() % DAY_S / 2))
        self._count["jump of the clock"] += 1

    async def model_outage(self):
        self.soak.model.is_down = True
        self._count["outage"] += 1
        await self._pause(1)
        self.soak.model.is_down = False

    async def source_outage(self):
        await self._outage(self.soak.senders)

    async def channel_outage(self):
        await self._outage(self.soak.phones)

    async def _outage(self, parties):
        async with down(self.random.choice([*parties.values()])):
            self._count["outage"] += 1
            await self._pause()

    async def spoil_sends(self):
        for phone in self.soak.phones.values():
            if self.random.random() < 0.5 and phone.spoil(fault := self.random.choice(FAULTS)):
                self._count[fault] += 1
