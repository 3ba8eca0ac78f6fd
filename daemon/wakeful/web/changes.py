"""Lets a client wait until something has happened, so that it need not keep asking."""

import asyncio
import time
from contextlib import suppress

from aiohttp import web

from wakeful.store.writer import Store
from wakeful.web.inputs import Following, query


class Changes:
    def __init__(self, store: Store) -> None:
        self._version = time.time_ns() // 1000  # so that none from before a restart comes again
        self._changed = asyncio.Event()
        for topic in ("ready", "moved", "message", "disk"):
            store.on(topic, self.note)

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/api/changes", self.changes)]

    def note(self, *details: object) -> None:
        self._version += 1
        self._changed.set()
        self._changed.clear()

    async def changes(self, request: web.Request) -> web.Response:
        """A version that changes with runs and messages. Waits while it still equals `after`."""
        asked = query(request, Following)
        with suppress(TimeoutError):
            async with asyncio.timeout(asked.wait):
                if asked.after == self._version:
                    await self._changed.wait()
        return web.json_response({"version": self._version})
