"""What memory, skills and the like add to runs. They load when the first run needs them."""

import asyncio
import logging
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING

from wakeful.core.config import Config
from wakeful.core.run import Run
from wakeful.core.text import describe
from wakeful.engine import posting
from wakeful.plugin import Tool
from wakeful.store import timers
from wakeful.store.db import Tx
from wakeful.store.writer import is_out_of_room

if TYPE_CHECKING:
    from wakeful.engine.kits import Kit
    from wakeful.engine.open_run import OpenRun
    from wakeful.engine.ports import Ports

log = logging.getLogger("wakeful")
BACKSTOP_S = 3600


class Supplier:
    """`version`, `tools`, `own_tools` and `section` are called in a thread."""

    name = ""

    def __init__(self, ports: "Ports") -> None:
        self.ports, self.store, self.home = ports, ports.store, ports.home

    def version(self) -> object:
        """Asked before each run. When it changes, `tools` and `section` are asked again."""

    def tools(self, config: Config) -> Sequence[Tool]:
        return ()

    def own_tools(self) -> Sequence[Tool]:
        """For the runs that the daemon starts for itself. No agent has them."""
        return ()

    def section(self, tools: Collection[str], window: int) -> str:
        """The end of the system prompt. A context keeps the one that it began with."""
        return ""

    async def prepare(self, run: "OpenRun", kit: "Kit") -> None:
        """Add entries to a run that has heard its task, and has not yet taken a step."""

    def finished(self, tx: Tx, id: str, run: Run) -> None:
        """In the transaction that ends each run, so it must be quick."""

    async def chore(self, key: str) -> None:
        """Do what `later` asked for. After a crash it is done again."""

    def later(self, tx: Tx, key: str, at: float) -> None:
        later(tx, f"{self.name}:{key}", at)

    async def close(self) -> None:
        pass


class Suppliers:
    def __init__(self, load: Callable[[], list[Supplier]]) -> None:
        self.loaded: list[Supplier] = []
        self._load, self._loading, self._one_chore = load, asyncio.Lock(), asyncio.Lock()

    async def ready(self) -> list[Supplier]:
        async with self._loading:
            self.loaded = self.loaded or await asyncio.to_thread(self._load)
        return self.loaded

    async def do(self, key: str) -> None:
        name, _, rest = key.partition(":")
        supplier = next(each for each in await self.ready() if each.name == name)
        async with self._one_chore:
            try:
                await supplier.chore(rest)
            except Exception as error:  # its backstop tries it again
                if not is_out_of_room(error):
                    log.exception("chore %s broke", key)
                elif supplier.store.is_full:
                    return  # of which the owner hears once
                text = f"wakeful's own work on {name} failed, and is put off: {describe(error)}"
                await supplier.store.insist(posting.alert_daily, f"chore:{name}", text)
            else:
                await supplier.store.insist(timers.cancel, "backstop", key)

    async def close(self) -> None:
        for supplier in self.loaded:
            await supplier.close()


def later(tx: Tx, chore: str, at: float) -> None:
    """Have "supplier:key" done. One that is already due sooner keeps its time."""
    timers.set_by(tx, "chore", chore, at)


def ring(tx: Tx, key: str) -> None:
    timers.set_at(tx, "backstop", key, tx.now + BACKSTOP_S)
    tx.tell("chore", key)
