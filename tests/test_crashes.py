"""A daemon that dies at any moment loses nothing, and does nothing twice."""

import asyncio
import multiprocessing
import os
import random
import resource
import signal
import sqlite3
from collections import Counter
from contextlib import closing, suppress

import aiohttp
import pytest

from tests import mortal
from tests.rig import HOOK, OPS, SHOP, never, steps, until
from tests.standins.model import Hang, Say, Use
from wakeful.store.db import MIGRATIONS

ALLOW = '[[rules]]\ntool = "refund"\nthen = "allow"'
LOOK_REFUND_REPORT = steps(
    Use(("lookup", {"order": "a"}), ("lookup", {"order": "b"}), ("refund", {"order": "a"})),
    Use(("notify", {"text": "Nearly done."})),
    Say("Refunded."),
)


async def live_through(rig, cut):
    """Play the owner and the sender while the daemon dies once. Returns where it died, or 0."""
    # Forked from a process that has the imports, since there are many starts to make.
    forks = multiprocessing.get_context("forkserver")
    forks.set_forkserver_preload(["anthropic", "jsonschema", "tests.mortal"])
    lives, acknowledged = [], False

    async def is_over():
        nonlocal acknowledged
        if not (lives and lives[-1].is_alive()):
            lives.append(
                forks.Process(target=mortal.serve, args=(rig.home, None if lives else cut))
            )
            await asyncio.to_thread(lives[-1].start)
        with suppress(aiohttp.ClientError, TypeError):  # it is not up, or has just died
            rig.url = rig.home.daemon()["url"]
            acknowledged = acknowledged or await rig.hook({"order": "a"}, id="delivery-1")
            for message in rig.world.messages("question"):
                if message["question"]["id"] in str(await rig.api("GET", "questions")):
                    await rig.answer(message["question"])
            return await rig.runs("done") and not (await rig.api("GET", "status"))["unsent"]
        return False

    try:
        await until(is_over)
    finally:
        lives[-1].kill()
        lives[-1].join()
    assert len(lives) <= 2
    return max(lives[0].exitcode, 0)


@pytest.mark.parametrize("moment", ["before", "after"])
@pytest.mark.parametrize(
    ("count", "commits"), [("entries", 9), ("messages sent", 3), ("answers", 1)]
)
async def test_a_run_survives_a_cut_at_every_commit(rig, model, world, count, commits, moment):
    async def lookup(hit):
        await asyncio.sleep(0.1 * (hit.json["order"] == "b"))  # so that each has its own commit
        return f"found {hit.json['order']}"

    world.answers["/lookup"], model.script = lookup, LOOK_REFUND_REPORT
    rig.configure(OPS, HOOK, SHOP)
    reached, unknowns = 0, []
    while reached := await live_through(rig, (count, reached + 1, moment)):
        (run,) = (await rig.cli("runs", "--json")).json
        refunds, alerts = world.at("/refund"), world.texts("alert")
        looked_a, looked_b, refund, _ = model.requests[-1].results
        is_unknown = "Outcome unknown" in refund.text
        assert (run["status"], run["result"], run["model_calls"]) == ("done", "Refunded.", 3)
        assert (looked_a.text, looked_b.text) == ("found a", "found b") and not model.rejected
        assert len(refunds) == 1 or (is_unknown and not refunds)
        assert len(alerts) == is_unknown and len(world.messages("question")) == 1
        notice, report = world.texts("report")
        assert notice == "Nearly done." and report.startswith("Refunded.")
        assert ("Outcome unknown: `refund" if is_unknown else "Made: `refund") in report
        unknowns.append(is_unknown)
        for file in rig.home.path.glob("state.db*"):
            file.unlink()
        world.hits.clear()

    print(f"{len(unknowns)} cuts, {sum(unknowns)} with an unknown outcome")
    assert len(unknowns) >= commits and (any(unknowns) or count != "entries")


async def test_kill_9_under_a_hundred_concurrent_events(rig, other_model, world):
    def script(seen):
        order = seen.text.split('"order":"')[1].split('"')[0]
        calls = Use(("lookup", {"order": order}), ("refund", {"order": order}))
        return Say(f"Order {order}.") if seen.step else calls

    async def slowly(hit):
        await asyncio.sleep(0.02)
        return "ok"

    async def deliver(order):
        while True:
            with suppress(aiohttp.ClientError):
                return await rig.hook({"order": order}, id=order)
            await asyncio.sleep(0.05)

    other_model.script, world.answers["/refund"] = script, slowly
    orders, seeded = [str(n) for n in range(100)], random.Random(9)
    await rig.spawn(OPS, HOOK, SHOP, ALLOW, "[limits]\nusd_per_day = 100", model=other_model)

    senders = [asyncio.create_task(deliver(order)) for order in orders]
    await asyncio.wait(senders, return_when=asyncio.FIRST_COMPLETED)
    for refunds in (0, *sorted(seeded.sample(range(10, 90, 15), 4))):
        await until(lambda refunds=refunds: len(world.at("/refund")) >= refunds)
        await rig.kill()
        await rig.spawn()
    await asyncio.gather(*senders)
    await rig.count("done", 100)
    await rig.settled()

    refunded = Counter(hit.json["order"] for hit in world.at("/refund"))
    unknown = {order for order in orders for text in world.texts("alert") if f'"{order}"' in text}
    assert len(await rig.runs()) == 100 and not other_model.rejected
    assert sorted(t.split(".")[0] for t in world.texts("report")) == sorted(
        f"Order {o}" for o in orders
    )
    assert set(refunded.values()) == {1} and set(refunded) | unknown == set(orders)


async def test_a_call_cut_off_has_an_unknown_outcome_and_needs_a_fresh_yes(rig, model, world):
    world.answers["/refund"] = never
    model.script = steps(*[Use(("refund", {"order": "1"}))] * 2, Say("Refunded."))
    await rig.spawn(OPS, SHOP, ALLOW)
    id = await rig.tell()
    await until(lambda: world.at("/refund"))

    await rig.kill()
    world.answers["/refund"] = "refunded"
    await rig.spawn()

    question = await rig.question()
    assert "may already have taken effect" in question["text"] and len(world.at("/refund")) == 1
    assert "Outcome unknown" in model.requests[-1].results[0].text and not model.rejected
    assert 'refund {"order":"1"}' in (await rig.told("alert"))[0]
    await rig.answer(question)
    assert (await rig.ended(id))["status"] == "done" and len(world.at("/refund")) == 2


async def test_an_idempotent_call_is_repeated_with_its_key_and_a_finished_one_is_not(
    rig, other_model, world
):
    world.answers["/lookup"] = lambda hit: never() if hit.json["order"] == "slow" else "quick"
    other_model.will(Use(("lookup", {"order": "slow"}), ("lookup", {"order": "quick"})))
    await rig.spawn(SHOP, model=other_model)
    id = await rig.tell()

    async def has_one_result():
        return any(entry["type"] == "returned" for entry in (await rig.run(id))["journal"])

    await until(has_one_result)
    await rig.kill()
    world.answers["/lookup"] = "at last"
    await rig.spawn()

    await rig.ended(id)
    keys = Counter((h.json["order"], h.headers["Idempotency-Key"]) for h in world.at("/lookup"))
    assert sorted((order, n) for (order, _), n in keys.items()) == [("quick", 1), ("slow", 2)]


async def test_a_step_that_is_cut_off_three_times_fails_and_is_paid_for(rig, other_model):
    other_model.script = lambda seen: Hang()
    await rig.spawn(OPS, model=other_model)
    id = await rig.tell()

    for attempts in (1, 2, 3):
        await until(lambda attempts=attempts: len(other_model.requests) == attempts)
        await rig.kill()
        await rig.spawn()

    run = await rig.ended(id)
    assert run["status"] == "failed" and "died 3 times" in (await rig.told("alert"))[0]
    assert run["usd"] > 3 * 8192 * 10e-6
    assert (await rig.cli("cost", "--json")).json[0]["usd"] == pytest.approx(run["usd"])


async def test_an_unsent_report_arrives_after_a_kill_and_a_sent_one_stays_sent(rig, world):
    reminder = '[triggers.say]\ntype = "webhook"\nsignature = "none"\nmessage = "{{ payload.n }}"'
    await rig.spawn(OPS, reminder)
    await rig.hook({"n": "one"}, "say")
    await rig.settled()
    world.answers["/messages"] = never
    await rig.hook({"n": "two"}, "say")
    await until(lambda: len(world.at("/messages")) == 2)

    await rig.kill()
    del world.answers["/messages"]
    await rig.spawn()

    assert await rig.told("report", 2) == ["one", "two"]
    assert [hit.json["text"] for hit in world.at("/messages")] == ["one", "two", "two"]


async def test_sigterm_lets_a_call_end_and_the_run_resumes(rig, other_model, world):
    go = asyncio.Event()

    async def refund(hit):
        await go.wait()
        return "refunded"

    world.answers["/refund"] = refund
    other_model.will(Use(("refund", {"order": "1"})))
    await rig.spawn(SHOP, ALLOW, model=other_model)
    id = await rig.tell()
    await until(lambda: world.at("/refund"))

    rig.process.send_signal(signal.SIGTERM)
    await until(lambda: "stopping" in rig.log.read_text())
    go.set()

    assert await rig.process.wait() == 0 and len(other_model.requests) == 1
    await rig.spawn()
    assert (await rig.ended(id))["status"] == "done"
    assert other_model.requests[1].results[0].text == "refunded"


async def test_a_full_disk_refuses_events_alerts_once_and_carries_on(rig, other_model, world):
    go = asyncio.Event()

    async def script(seen):
        await go.wait()
        return Say("Kept.")

    other_model.script = script
    await rig.spawn(OPS, HOOK, model=other_model)
    await rig.hook()
    await until(lambda: other_model.requests)

    unlimited = resource.RLIM_INFINITY
    full = os.path.getsize(f"{rig.home.database}-wal")  # noqa: PTH202
    resource.prlimit(rig.process.pid, resource.RLIMIT_FSIZE, (full, unlimited))
    go.set()
    async with rig.http.post(f"{rig.url}/hooks/hook", json={}) as refused:
        assert refused.status == 503 and "Retry-After" in refused.headers
    assert "cannot write to its disk" in (await rig.told("alert"))[0]
    assert (await rig.request("GET", "/healthz"))[0] == 503
    resource.prlimit(rig.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))

    assert await rig.told("report") == ["Kept."] and len(other_model.requests) == 1
    assert (await rig.told("alert", 2))[1:] == ["wakeful can write to its disk again."]
    assert await rig.hook() == "accepted"


async def test_a_newer_or_foreign_database_is_refused_and_left_alone(rig):
    await rig.start()
    await rig.stop()
    with closing(sqlite3.connect(rig.home.database)) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (len(MIGRATIONS),)
        db.execute("PRAGMA user_version = 99")

    for command in ("serve", "runs"):
        printed = await rig.cli(command)
        assert printed.status == 1 and printed.err.endswith("; upgrade wakeful\n")

    rig.home.database.write_text("my notes, " * 100)
    printed = await rig.cli("serve")
    assert printed.status == 1 and printed.err.count("\n") == 1 and "not a database" in printed.err
    assert rig.home.database.read_text() == "my notes, " * 100
