"""When something recurs: `cron`, `every` or `at`, as an APScheduler trigger."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta, tzinfo
from itertools import takewhile
from typing import Any, Self
from zoneinfo import ZoneInfo

from apscheduler.triggers.base import BaseTrigger
from apscheduler.triggers.date import DateTrigger
from apscheduler.triggers.interval import IntervalTrigger
from cronsim import CronSim, CronSimError
from pydantic import field_validator, model_validator

from wakeful.core.settings import Duration, Settings, Zone

NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
LATE = timedelta(minutes=1)
TICK = timedelta(microseconds=1)


class Crontab(BaseTrigger):  # type: ignore[misc]
    """APScheduler's own counts weekdays from Monday, and joins the two day fields with AND."""

    def __init__(self, expression: str, zone: tzinfo) -> None:
        minute, hour, *days = expression.split()
        if hour != "*":
            # Where a time has a *, cronsim loses it when the clocks skip it, and may fire it twice.
            minute, hour = minute.replace("*", "0-59"), hour.replace("*", "0-23")
        self.expression, self.zone = " ".join([minute, hour, *days]), zone

    def get_next_fire_time(self, previous_fire_time: None, now: datetime) -> datetime | None:
        fires = CronSim(self.expression, (now - TICK).astimezone(self.zone))
        # In the second pass of a repeated hour, cronsim can offer a time from the first.
        return next((fire for fire in fires if fire.astimezone(UTC) >= now), None)


class Schedule(Settings):
    cron: str | None = None
    """As in crontab, and also L, @daily and its kin."""
    every: Duration | None = None
    at: datetime | None = None
    """Once, such as "2027-03-01 09:00"."""
    timezone: Zone | None = None
    """Default: the owner's."""

    @field_validator("cron")
    @classmethod
    def _crontab(cls, expression: str | None) -> str | None:
        if expression is None:
            return None
        expression = NICKNAMES.get(expression.strip().lower(), expression)
        try:
            if len(expression.split()) != 5:
                raise CronSimError("Wrong number of fields")
            CronSim(expression, datetime.now(UTC))
        except CronSimError as error:
            raise ValueError(
                f'{error}; write minute, hour, day, month and weekday, like "30 7 * * 1-5"'
            ) from error
        return expression

    @field_validator("at", mode="before")
    @classmethod
    def _moment(cls, value: Any) -> Any:
        try:
            return (
                value if value is None or isinstance(value, date) else datetime.fromisoformat(value)
            )
        except (ValueError, TypeError) as error:
            raise ValueError('write a date and a time, like "2027-03-01 09:00"') from error

    @field_validator("at")
    @classmethod
    def _in_range(cls, at: datetime | None) -> datetime | None:
        if at and not 1 < at.year < 9999:  # another zone would take it off the calendar
            raise ValueError("give a year from 2 to 9998")
        return at

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if sum(way is not None for way in (self.cron, self.every, self.at)) != 1:
            raise ValueError("give it one of cron, every or at")
        return self

    def zone(self, owners: tzinfo) -> tzinfo:
        return ZoneInfo(self.timezone) if self.timezone else owners

    def times(self, after: datetime, anchor: datetime, owners: tzinfo) -> Iterator[datetime]:
        """The fires after a time. `every` counts from the anchor."""
        zone = self.zone(owners)
        if self.cron:
            trigger = Crontab(self.cron, zone)
        elif self.every:
            first = anchor.astimezone(UTC) + self.every
            trigger = IntervalTrigger(
                seconds=self.every.total_seconds(), start_date=first, timezone=UTC
            )
        else:
            trigger = DateTrigger(self.at and _instant(self.at, zone), UTC)
        # In UTC, since two times of one zone compare by their faces, which a repeated hour shares.
        after = after.astimezone(UTC)
        while (fire := trigger.get_next_fire_time(None, after + TICK * 1000)) and fire.astimezone(
            UTC
        ) > after:
            after = fire.astimezone(UTC)
            yield after.astimezone(zone)

    def latest(self, due: datetime, now: datetime, owners: tzinfo) -> datetime:
        """The last fire from `due` up to now, looking back no further than it has to."""
        span, due = LATE, due.astimezone(UTC)
        while True:
            since = max(due, now.astimezone(UTC) - span)
            passed = list(takewhile(lambda fire: fire <= now, self.times(since, due, owners)))
            if passed or since == due:
                return passed[-1] if passed else due.astimezone(self.zone(owners))
            span *= 4


def lateness(due: datetime, now: datetime) -> str:
    is_late = now.timestamp() - due.timestamp() > LATE.total_seconds()
    return f"(Late: this was due at {due:%H:%M on %a %d %b}.)" if is_late else ""


def _instant(at: datetime, zone: tzinfo) -> datetime:
    """A time that the clocks skip is the moment of the jump."""
    if at.tzinfo:
        return at.astimezone(UTC)
    while at.replace(tzinfo=zone).astimezone(UTC).astimezone(zone).replace(tzinfo=None) != at:
        at = at.replace(second=0) + timedelta(minutes=1)
    return at.replace(tzinfo=zone).astimezone(UTC)
