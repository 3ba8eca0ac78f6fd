"""limits.keep_runs: what goes, and what must stay."""

import sqlite3
from contextlib import closing

import pytest

from tests.rig import HOOK, OPS, SAY, SHOP, until
from tests.standins.model import Say, Use
from tests.test_children import by_task, delegate
from tests.test_projects import begin, worker


@pytest.fixture
def model(other_model):
    return other_model


def keep(duration):
    return f'[limits]\nkeep_runs = "{duration}"'


def value(rig, sql):
    with closing(sqlite3.connect(rig.home.database)) as db:
        return db.execute(sql).fetchone()[0]


async def prune_after(rig, **time):
    await rig.settled()
    under_way = (
        "SELECT count(*) FROM timers WHERE key = 'pruning:' AND (kind != 'chore' OR at < {})"
    )
    await until(lambda: not value(rig, under_way.format(rig.clock.now())))
    rig.clock.advance(**time)
    now, due = (
        rig.clock.now(),
        "SELECT max(at) FROM timers WHERE kind = 'chore' AND key = 'pruning:'",
    )
    await until(lambda: (value(rig, due) or 0) > now)
    return {run["id"] for run in await rig.runs()}


async def test_all_of_an_old_run_goes_but_its_cost_and_its_ids(rig, model):
    model.will(Use(("refund", {"order": "A-1"})), Say("Refunded."))
    await rig.start(OPS, HOOK, SAY, SHOP, keep("30d"))
    for n in range(60):
        await rig.say(f"Note {n}")
    await rig.hook({"order": "A-1"}, id="first")
    await rig.answer(await rig.question())
    await rig.count("done", 61)
    last = value(rig, "SELECT max(id) FROM journal")
    spent = value(rig, "SELECT sum(usd) FROM costs")

    assert len(await prune_after(rig, days=26)) == 61
    assert not await prune_after(rig, days=5)

    for table in ("messages", "outbox", "questions", "prefixes", "inbox"):
        assert value(rig, f"SELECT count(*) FROM {table}") == 0, table
    assert value(rig, "SELECT count(*) FROM journal") == 1
    (row,) = (await rig.cli("cost", "--by", "trigger", "--json")).json
    assert (row["trigger"], row["model_calls"], row["usd"]) == ("hook", 2, spent)
    assert await rig.hook(id="first") == "duplicate"
    assert (await rig.ended(await rig.tell()))["journal"][0]["n"] > last
    await prune_after(rig, days=370)
    assert await rig.hook(id="first") == "accepted"


async def test_a_thread_keeps_its_context_until_it_has_been_silent_that_long(rig, model):
    await rig.start(keep("2h"))

    async def say(text):
        return (await rig.ended(await rig.tell(text, thread="desk")))["id"]

    await say("Forget this.")
    await rig.tell("/new", thread="desk")
    first = await say("My cat is Tom.")
    rig.clock.advance(minutes=90)
    second = await say("He is grey.")

    assert await prune_after(rig, minutes=90) == {first, second}
    await say("Who is he?")
    assert "Tom" in model.requests[-1].text and model.requests[-1].extends(model.requests[-2])
    assert not await prune_after(rig, hours=3)
    await say("Who is he?")
    assert "Tom" not in model.requests[-1].text and not model.rejected


async def test_a_waiting_run_keeps_its_children_and_an_unsent_report_its_run(rig, model, world):
    parent = [Use(delegate("child")), Use(("wait", {"until": "9d"})), Say("Rested.")]
    model.script = by_task(parent=parent, child=[Say("Found.")], other=[Say("Late.")])
    world.answers["/messages"] = 503
    await rig.start(OPS, keep("1d"))
    id = await rig.tell("parent")
    await rig.ended(await rig.tell("other"))
    await until(lambda: value(rig, "SELECT count(*) FROM runs WHERE waits_for GLOB 'time:*'"))
    rig.settled = rig.runs  # the channel is down, so it never is

    assert len(await prune_after(rig, days=3)) == 3
    del world.answers["/messages"]
    rig.clock.advance(days=7)
    assert (await rig.ended(id))["result"] == "Rested."
    assert await rig.told("report", 2) == ["Late.", "Rested."]
    del rig.settled
    assert not await prune_after(rig, days=2)


async def test_a_short_keep_runs_does_not_lift_the_rate_limit(rig):
    await rig.start(SAY + "max_runs_per_hour = 1", keep("1m"))
    await rig.say("One.")
    first = (await rig.ended())["id"]

    assert await prune_after(rig, minutes=30) == {first}
    await rig.say("Two.")
    assert (await rig.api("GET", "status"))["backlog"] == {"say": 1}
    assert first not in await prune_after(rig, minutes=31)


async def test_a_project_stays_while_it_goes_on_and_then_goes_with_its_last_run(rig, model):
    work = worker("ab")
    waits = Use(("wait", {"until": "90d"}))
    model.script = lambda seen: waits if "only that: page b" in seen.text else work(seen)
    await rig.start(keep("1d"))
    await begin(rig)
    await until(lambda: value(rig, "SELECT count(*) FROM runs WHERE waits_for GLOB 'time:*'"))
    (before,) = await rig.api("GET", "projects")
    assert before["usd"] == pytest.approx(
        value(rig, "SELECT sum(usd) FROM runs WHERE trigger != 'chat'")
    )

    assert before["run"] in await prune_after(rig, days=2)
    assert await rig.api("GET", "projects") == [before]
    await rig.api("POST", f"runs/{before['run']}/stop")
    assert before["run"] not in await prune_after(rig, days=2)
    assert (await rig.cli("projects", "--json")).json == []
