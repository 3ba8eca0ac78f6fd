"""Triggers that act on a schedule. The stored cursor is the one record of what is due."""

from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from pydantic import model_validator

from wakeful.plugin import (
    Blocked,
    Duration,
    Event,
    Json,
    Rejected,
    Response,
    Source,
    Trigger,
    Unavailable,
    http_error,
)
from wakeful.plugin.schedule import Schedule

Cursor = dict[str, Json]
AGAIN_S = 60  # after a look that failed


class Timed(Trigger, Schedule):
    async def turns(self, source: Source) -> AsyncIterator[tuple[datetime | None, Cursor]]:
        """Each due time, with the cursor to store once it is dealt with.

        A new schedule begins with a turn that has no time. Of missed turns only the last comes.
        """
        if not (last := self._last(await source.cursor())):
            last = source.clock.local()
            yield None, self._cursor(last)
        while due := next(self.times(last, last, source.zone), None):
            await source.clock.sleep_until(due.timestamp(), last.timestamp() if self.every else 0)
            if self.every and (now := source.clock.local()) < last:
                last = now  # the clock was set back, and it would be silent for as long
                yield None, self._cursor(last)
            else:
                last = self.latest(due, source.clock.local(), source.zone)
                yield last, self._cursor(last)

    def fires(self, after: datetime, cursor: Json) -> Iterator[datetime]:
        last = self._last(cursor)
        return self.times(after, min(last, after) if last else after, after.tzinfo or UTC)

    def _cursor(self, last: datetime) -> Cursor:
        return {"last": last.timestamp(), "schedule": self._schedule}

    def _last(self, cursor: Json) -> datetime | None:
        """None also once the schedule has changed, since a new one has missed nothing."""
        is_mine = isinstance(cursor, dict) and cursor.get("schedule") == self._schedule
        return datetime.fromtimestamp(cursor["last"], UTC) if is_mine else None

    @property
    def _schedule(self) -> str:
        return f"{self.cron or self.every or self.at} {self.timezone}"


class Unreadable(Exception):
    """The source answered, and nothing can be made of it."""

    def __init__(self, why: str, answer: bytes) -> None:
        super().__init__(why)
        self.head = answer[:2000].decode(errors="replace")


class Lookout(Timed):
    """Looks at something when it first starts, and then on its schedule."""

    headers: dict[str, str] = {}
    """Sent with each request."""
    timeout: Duration = timedelta(seconds=30)
    """For one look."""

    @model_validator(mode="before")
    @classmethod
    def _recurs(cls, keys: Json) -> Json:
        if isinstance(keys, dict) and "at" in keys:
            raise ValueError("it looks again and again, so give it every or cron in place of at")
        return keys

    async def look(self, source: Source, known: Json) -> tuple[list[Event], Json]:
        """The events, and what to know at the next look."""
        raise NotImplementedError

    async def listen(self, source: Source) -> None:
        cursor = await source.cursor()
        known = cursor.get("known") if isinstance(cursor, dict) else None
        since = cursor.get("last") if isinstance(cursor, dict) else None
        async for _, cursor in self.turns(source):
            try:
                events, known = await self.look(source, known)
            except Unreadable as error:
                source.alive()
                await source.unreadable(str(error), error.head, cursor | {"known": known})
            except Unavailable as error:
                # Retries within seconds would pester the site, and make an alert of every hiccup.
                pause_s = min(self.every.total_seconds(), AGAIN_S) if self.every else AGAIN_S
                error.retry_after_s = max(error.retry_after_s or 0, pause_s)
                raise
            else:
                events = [replace(event, since=since) for event in events]
                await source.emit(*events, cursor=cursor | {"known": known})
                since = source.clock.now()

    async def fetch(self, source: Source, url: str, more: Mapping[str, str] = {}) -> Response:
        """A success, or 304 if `more` makes the request conditional. Else raises Unavailable."""
        try:
            response = await source.http.request(
                "GET",
                url,
                headers={**self.headers, **more},
                allow_redirects=True,
                timeout_s=self.timeout.total_seconds(),
            )
            if response.status < 300 or (response.status == 304 and more):
                return response
            # Not the body: an error page is markup, and would end up in an alert.
            raise http_error(response.status, "", response.headers)
        except Blocked as error:
            raise Blocked(f"{error}; check the credentials in its url or headers") from error
        except (Unavailable, Rejected) as error:
            wait_s = error.retry_after_s if isinstance(error, Unavailable) else None
            raise Unavailable(f"{error}; check its url, and that the site is up", wait_s) from error
