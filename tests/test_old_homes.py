"""A home that an earlier release left behind is read, opened and resumed."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.standins.model import Say

HOMES = Path(__file__).with_name("homes")


@pytest.fixture(autouse=True)
def old_home(rig, model, world):
    """It has runs that wait for an approval, a timer and a child, and an unsent report."""
    rig.home.config.write_text((HOMES / "format-1.toml").read_text())
    rig.home.env.write_text(f"MODEL={model.url}\nMODEL_KEY={model.key}\nWORLD={world.url}\n")
    with closing(sqlite3.connect(rig.home.database)) as db:
        db.executescript((HOMES / "format-1.sql").read_text())
        db.execute("PRAGMA journal_mode = WAL")
    model._signing_key = b"format 1"  # so it refuses any history but the one that it signed then
    rig.clock.set("2027-01-01T23:40:00+00:00")


async def test_it_is_read_and_left_as_it_is_while_the_daemon_is_down(rig):
    before = rig.home.database.read_bytes()

    status = (await rig.cli("status", "--json")).json
    (day,) = (await rig.cli("cost", "--json", env={"TZ": "UTC"})).json

    assert (status["runs"]["waiting"], status["questions"], status["unsent"]) == (4, 1, 1)
    assert (day["day"], day["model_calls"]) == ("2027-01-02", 6)  # the owner's day, in Berlin
    assert rig.home.database.read_bytes() == before


async def test_restored_on_another_machine_its_costs_stay_on_the_owners_days(rig, tmp_path):
    await rig.cli("backup", archive := str(tmp_path / "old.tar.gz"))
    await rig.cli("restore", archive, "--replace", env={"TZ": "UTC"})

    with closing(sqlite3.connect(rig.home.database)) as db:
        assert db.execute("PRAGMA user_version").fetchone() != (1,)
    (day,) = (await rig.cli("cost", "--json")).json
    assert (day["day"], day["model_calls"]) == ("2027-01-02", 6)


async def test_all_that_waited_goes_on(rig, model):
    model.script = lambda seen: Say(f"{seen.text.split()[0]} is done.")
    await rig.start()

    assert await rig.told("report") == ["The parcel has come."]
    assert await rig.hook(id="parcel-7") == "duplicate"
    await rig.answer(question := await rig.question())
    await rig.ended(question["run"])
    rig.clock.advance(hours=4)
    done = await rig.count("done", 6)

    waited = ("Refund", "Sleep", "Delegate", "Nap")
    assert {run["result"] for run in done} >= {f"{word} is done." for word in waited}
    assert (rig.home.path / "refunds").read_text().count("A-1") == 1
    await rig.ended(await rig.tell("And again.", thread="desk"))
    assert "Hello there." in model.requests[-1].text and not model.rejected
    by_trigger = (await rig.cli("cost", "--by", "trigger", "--json")).json
    assert {row["trigger"]: row["model_calls"] for row in by_trigger} == {"chat": 10, "hook": 1}
    (day,) = (await rig.cli("cost", "--json")).json
    assert day["model_calls"] == 11
