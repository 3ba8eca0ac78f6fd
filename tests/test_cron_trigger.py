"""When scheduled jobs fire: through clock changes, downtime and slow runs."""

import asyncio
from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile
from zoneinfo import ZoneInfo

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tests.rig import OPS, until
from tests.sources import Source
from tests.standins.model import Say
from wakeful.plugin.schedule import Schedule

NEW_YORK = 'timezone = "America/New_York"\n'
LATE = "Now. (Late: this was due at {}.)"


def job(keys, name="src", action='message = "Now."'):
    return f'[triggers.{name}]\ntype = "cron"\n{keys}\n{action}\n'


async def start(rig, at, *sections):
    rig.clock.set(at)
    await rig.start('[owner]\ntimezone = "UTC"', OPS, *sections)
    await Source(rig).ready()


async def reaches(rig, due):
    """Wait until the job has dealt with the fire at that time, and give what was sent."""
    at = datetime.fromisoformat(due).timestamp()
    await until(lambda: Source(rig).cursor()["last"] == at or rig.clock.ring())
    await rig.settled()
    return rig.world.texts("report")


async def passes(rig, due):
    rig.clock.set(due)
    return await reaches(rig, due)


async def coming(rig, since, count):
    listed = await rig.cli("schedule", "--from", since, "--count", count, "--json")
    fires = {}
    for fire in listed.json:
        fires.setdefault(fire["trigger"], []).append(fire["at"])
    return fires


async def test_daily_jobs_are_listed_once_on_the_days_that_the_clocks_change(rig):
    rig.configure(
        job(NEW_YORK + 'cron = "30 1 * * *"', "early"),
        job(NEW_YORK + 'cron = "30 2 * * *"', "late"),
        job(NEW_YORK + 'at = "2027-03-14 02:30"', "once"),
    )

    spring, autumn = await asyncio.gather(
        coming(rig, "2027-03-14T00:00-05:00", 2), coming(rig, "2027-11-07T00:00-04:00", 2)
    )

    assert spring == {
        "early": ["2027-03-14T01:30:00-05:00", "2027-03-15T01:30:00-04:00"],
        "late": ["2027-03-14T03:00:00-04:00", "2027-03-15T02:30:00-04:00"],
        "once": ["2027-03-14T03:00:00-04:00"],
    }
    assert autumn == {
        "early": ["2027-11-07T01:30:00-04:00", "2027-11-08T01:30:00-05:00"],
        "late": ["2027-11-07T02:30:00-05:00", "2027-11-08T02:30:00-05:00"],
    }


async def test_a_time_that_the_clocks_skip_fires_at_the_jump(rig):
    await start(rig, "2027-03-14T01:00-05:00", job(NEW_YORK + 'cron = "30 2 * * *"'))

    assert await passes(rig, "2027-03-14T03:00-04:00") == ["Now."]
    assert await passes(rig, "2027-03-15T02:30-04:00") == ["Now."] * 2


async def test_a_repeated_time_fires_once_even_with_a_restart_between_the_two(rig):
    await start(rig, "2027-11-07T01:00-04:00", job(NEW_YORK + 'cron = "30 1 * * *"'))
    await passes(rig, "2027-11-07T01:30-04:00")

    rig.clock.set("2027-11-07T01:10-05:00")
    await rig.restart()
    rig.clock.set("2027-11-07T01:30-05:00")
    await rig.settled()

    assert await passes(rig, "2027-11-08T01:30-05:00") == ["Now."] * 2


async def test_expressions_mean_what_they_do_in_crontab_in_the_owners_zone(rig):
    expected = {
        "0 9 * * *": ["02-01T09", "02-02T09", "02-03T09"],
        "0 8 * * 0": ["02-07T08", "02-14T08", "02-21T08"],
        "0 8 * * 7": ["02-07T08", "02-14T08", "02-21T08"],
        "0 8 10 * fri": ["02-05T08", "02-10T08", "02-12T08"],
        "0 8 L * *": ["02-28T08", "03-31T08", "04-30T08"],
        "@daily": ["02-02T00", "02-03T00", "02-04T00"],
    }
    jobs = (job(f'cron = "{cron}"', f"job{n}") for n, cron in enumerate(expected))
    rig.configure('[owner]\ntimezone = "Pacific/Auckland"', *jobs)

    fires = await coming(rig, "2027-01-31T12:00Z", 3)

    assert {
        cron: [at[5:13] for at in fires[f"job{n}"]] for n, cron in enumerate(expected)
    } == expected
    assert fires["job0"][0] == "2027-02-01T09:00:00+13:00"


@pytest.mark.parametrize(
    ("missed", "sent"), [("once", [LATE.format("09:00 on Wed 03 Feb")]), ("skip", [])]
)
async def test_fires_missed_while_down_come_once_and_late_or_not_at_all(rig, missed, sent):
    await start(rig, "2027-02-01T08:55Z", job(f'cron = "0 9 * * *"\nmissed = "{missed}"'))
    await rig.stop()

    rig.clock.set("2027-02-03T09:10Z")
    await rig.start()

    assert await reaches(rig, "2027-02-03T09:00Z") == sent
    await rig.restart()
    assert await passes(rig, "2027-02-04T09:00Z") == [*sent, "Now."]


async def test_a_single_time_fires_once_though_the_daemon_was_down(rig):
    await start(rig, "2027-02-01T08:55Z", job('at = "2027-02-01 09:00"'))
    await rig.stop()

    rig.clock.set("2027-02-01T09:10Z")
    await rig.start()
    await reaches(rig, "2027-02-01T09:00Z")
    await rig.restart()

    assert await coming(rig, "2027-02-01T09:10Z", 1) == {}
    assert rig.world.texts("report") == [LATE.format("09:00 on Mon 01 Feb")]


async def test_an_interval_keeps_its_beat_across_restarts(rig):
    await start(rig, "2027-02-01T08:00Z", job('every = "1h"'))
    began = Source(rig).cursor()["last"]

    rig.clock.advance(minutes=40)
    await rig.restart()
    rig.clock.advance(minutes=20)

    assert await rig.told("report") == ["Now."]
    assert Source(rig).cursor()["last"] == pytest.approx(began + 3600, abs=0.001)


async def test_a_year_of_downtime_is_one_fire_of_a_job_that_runs_each_minute(rig):
    await start(rig, "2027-02-01T08:00Z", job('cron = "* * * * *"'))
    await rig.stop()

    rig.clock.set("2028-02-01T08:00:01Z")
    await rig.start()

    assert await reaches(rig, "2028-02-01T08:00Z") == ["Now."]


async def test_a_changed_schedule_has_missed_nothing(rig):
    await start(rig, "2027-02-01T08:00Z", job('cron = "0 20 * * *"'))
    before = Source(rig).cursor()
    rig.clock.set("2027-02-01T12:00Z")

    await rig.reload('[owner]\ntimezone = "UTC"', OPS, job('cron = "0 9 * * *"'))
    await until(lambda: Source(rig).cursor() != before)

    assert await passes(rig, "2027-02-02T09:00Z") == ["Now."]


async def test_a_slow_job_holds_up_no_other_and_does_not_overlap_itself(rig, model):
    may_end = asyncio.Event()

    async def slowly(seen):
        await may_end.wait()
        return Say("Checked.")

    async def setbacks(n):
        found = (await rig.api("GET", "status"))["setbacks"]
        return len(found) == n and [setback["text"] for setback in found]

    model.script = slowly
    slow = job('cron = "*/5 * * * *"', action='prompt = "Check."')
    await start(rig, "2027-02-01T08:01Z", slow, job('cron = "10 8 * * *"', "other"))
    rig.clock.set("2027-02-01T08:05Z")
    await until(lambda: model.requests)

    rig.clock.set("2027-02-01T08:10Z")
    assert await rig.told("report") == ["Now."]
    await until(lambda: setbacks(1))
    rig.clock.set("2027-02-01T08:15Z")
    skipped, waits = await until(lambda: setbacks(2))

    assert "skipped" in skipped and "overlap" in waits and len(model.requests) == 1
    may_end.set()
    assert await rig.told("report", 3) == ["Now.", "Checked.", "Checked."]


CHANGES = [
    ("America/New_York", "2027-03-14T07:00Z"),
    ("America/New_York", "2027-11-07T06:00Z"),
    ("Australia/Lord_Howe", "2027-04-03T15:00Z"),  # by half an hour
    ("Australia/Lord_Howe", "2027-10-02T15:30Z"),
    ("America/Havana", "2027-03-14T05:00Z"),  # at midnight
    ("America/Havana", "2027-11-07T05:00Z"),
]
MINUTES = {"0": {0}, "30": {30}, "15,45": {15, 45}, "*/20": {0, 20, 40}}
HOURS = {"0": {0}, "1": {1}, "2": {2}, "1-3": {1, 2, 3}, "*/2": set(range(0, 24, 2))}
MINUTE = timedelta(minutes=1)


def by_watching_a_wall_clock(minutes, hours, zone, start, end):
    """Fires when the face first reaches or passes a wanted time."""
    at = start - timedelta(hours=3)
    furthest = at.astimezone(zone).replace(tzinfo=None)
    while (at := at + MINUTE) <= end:
        is_due = False
        while furthest < at.astimezone(zone).replace(tzinfo=None):
            furthest += MINUTE
            is_due |= furthest.minute in minutes and furthest.hour in hours
        if is_due and at > start:
            yield at


@given(
    st.sampled_from(CHANGES),
    st.sampled_from([*MINUTES]),
    st.sampled_from([*HOURS]),
    st.integers(-150, 90),
)
@example(CHANGES[0], "*/20", "2", -60)
@example(CHANGES[1], "*/20", "1", -90)
def test_each_wanted_time_of_day_fires_once_around_any_clock_change(change, minute, hour, offset):
    zone, since = ZoneInfo(change[0]), datetime.fromisoformat(change[1]) + offset * MINUTE
    end = since + timedelta(hours=26)

    fires = Schedule(cron=f"{minute} {hour} * * *").times(since, since, zone)

    found = [fire.astimezone(UTC) for fire in takewhile(lambda fire: fire <= end, fires)]
    assert found == list(by_watching_a_wall_clock(MINUTES[minute], HOURS[hour], zone, since, end))


@given(
    st.sampled_from(CHANGES),
    st.sampled_from([{"cron": "*/20 * * * *"}, {"cron": "30 1,2 * * *"}, {"every": "47m"}]),
    st.integers(0, 3000),
)
def test_the_fire_made_up_after_downtime_is_the_last_one_missed(change, keys, minutes_down):
    zone, since = ZoneInfo(change[0]), datetime.fromisoformat(change[1]) - timedelta(hours=3)
    schedule = Schedule(**keys)
    fires = [fire.astimezone(UTC) for fire in islice(schedule.times(since, since, zone), 160)]
    now = fires[0] + minutes_down * MINUTE

    latest = schedule.latest(fires[0], now, zone)

    assert latest.astimezone(UTC) == max(fire for fire in fires if fire <= now)


async def test_an_interval_goes_on_when_a_clock_that_was_ahead_is_put_right(rig):
    await start(rig, "2037-02-01T08:00Z", job('every = "1h"'))

    rig.clock.set("2027-02-01T08:00Z")
    await until(lambda: Source(rig).cursor()["last"] < rig.clock.now() or rig.clock.ring())
    rig.clock.advance(hours=1)

    assert await rig.told("report") == ["Now."]
