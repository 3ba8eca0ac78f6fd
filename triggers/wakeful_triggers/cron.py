"""Wakes at set times."""

from datetime import UTC
from typing import Literal

from wakeful.plugin import Event, Source
from wakeful.plugin.schedule import lateness
from wakeful_triggers._timed import Timed


class Cron(Timed):
    missed: Literal["once", "skip"] = "once"
    """What to do after downtime about the fires that were missed."""

    async def listen(self, source: Source) -> None:
        async for due, cursor in self.turns(source):
            note = lateness(due, source.clock.local()) if due else ""
            if not due or (note and self.missed == "skip"):
                await source.emit(cursor=cursor)
            else:
                id = due.astimezone(UTC).isoformat()
                event = Event(id=id, note=note, scheduled=True, since=due.timestamp())
                await source.emit(event, cursor=cursor)

    async def probe(self, source: Source) -> str:
        fire = next(self.fires(source.clock.local(source.zone), await source.cursor()), None)
        return f"next at {fire:%Y-%m-%d %H:%M %Z}" if fire else "its time has passed"
