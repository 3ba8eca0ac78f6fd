"""What each run last saw of its page. It outlasts the page, since an approval rests on it."""

import asyncio
import json
from contextlib import suppress
from pathlib import Path

from wakeful.core.records import record
from wakeful.plugin import workspace


@record
class View:
    url: str
    call: str
    """The key of the call that saw it."""
    held: list[list[str]]
    """The label and the value of each field that has one."""
    links: list[str]
    """Those with a fragment, which the gate's own list of addresses leaves out."""
    digest: str
    """Of its outline, without the addresses of links, which may differ at each visit."""
    is_answer: bool
    """It came in answer to something sent, so to load it again might send that again."""


class Views:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._views: dict[str, View] = {}
        for file in folder.glob("pages/*.json"):
            with suppress(OSError, ValueError, TypeError):  # its run is told to open the page anew
                self._views[file.stem] = View(**json.loads(file.read_bytes()))

    def of(self, run: str) -> View | None:
        return self._views.get(run)

    async def keep(self, run: str, view: View) -> None:
        self._views[run], content = view, json.dumps(vars(view)).encode()
        await asyncio.to_thread(workspace.save, self._folder, f"pages/{run}.json", content)

    async def forget(self, run: str) -> None:
        if self._views.pop(run, None):
            await asyncio.to_thread((self._folder / f"pages/{run}.json").unlink, missing_ok=True)
