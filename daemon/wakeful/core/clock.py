"""Wall-clock time, and the one place that sleeps until it."""

import asyncio
import time
from datetime import UTC, datetime, tzinfo

# The event loop's clock stops while the machine is suspended, and the wall clock can be set.
CHECK_EVERY_S = 30
SET_BACK_S = 60  # a smaller step back is sat out


class Clock:
    def __init__(self) -> None:
        self._sleepers: dict[asyncio.Event, tuple[float, float]] = {}
        self._alarm: asyncio.TimerHandle | None = None
        self._alarm_at = float("inf")

    def now(self) -> float:
        return time.time()

    def local(self, zone: tzinfo = UTC) -> datetime:
        return datetime.fromtimestamp(self.now(), zone)

    async def wait(self, event: asyncio.Event, until: float | None, since: float = 0) -> None:
        """Return when the event is set or the time has come, leaving the event clear.

        Also if the clock is set back to before `since`.
        """
        if until is not None:
            self._sleepers[event] = since - SET_BACK_S, until
            if until < self._alarm_at:
                self._set_alarm(until)
        try:
            await event.wait()
        finally:
            self._sleepers.pop(event, None)
        event.clear()

    async def sleep_until(self, at: float, since: float = 0) -> None:
        await self.wait(asyncio.Event(), at, since)

    async def sleep(self, seconds: float) -> None:
        await self.sleep_until(self.now() + seconds, since=self.now())

    def ring(self) -> None:
        """Wake whoever is due."""
        now = self.now()
        for event in [e for e, (since, at) in self._sleepers.items() if not since <= now < at]:
            del self._sleepers[event]
            event.set()
        self._set_alarm(min((at for _, at in self._sleepers.values()), default=float("inf")))

    def _set_alarm(self, at: float) -> None:
        if self._alarm:
            self._alarm.cancel()
        self._alarm, self._alarm_at = None, at
        if self._sleepers:
            delay_s = min(max(at - self.now(), 0.001), CHECK_EVERY_S)
            self._alarm = asyncio.get_running_loop().call_later(delay_s, self.ring)
