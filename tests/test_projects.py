"""Work of hours or days, one checked item at a time."""

import json
import re

from tests.rig import OPS, until
from tests.standins.model import Hang, Say, Use

START = {"action": "start", "text": "Write the pages.", "usd": 2, "report_every": "2h"}


def worker(pages, too_early=(), hangs=None):
    def script(seen):
        if seen.text.startswith("Plan"):
            left = ["index"] if "The owner added" in seen.text else pages
            items = [{"title": f"page {name}", "check": f"test -s {name}.md"} for name in left]
            return Say(json.dumps({"items": items}))
        if not (item := re.search(r"only that: page (\w+)", seen.text)):
            return Say("Begun.") if seen.step else Use(("project", START))
        if hangs and item[1] in hangs:
            return Hang()
        if any(not result.is_error for result in seen.results):
            return Say(f"Wrote {item[1]}.")
        if item[1] in too_early and not seen.step:
            return Say("It is done.")
        return Use(("write_file", {"path": f"{item[1]}.md", "content": "Text."}))

    return script


async def begin(rig):
    await rig.tell()
    question = await rig.question()
    assert question["args"]["usd"] == 2 and "always" not in question["text"]
    await rig.answer(question)


async def project(rig):
    return (await rig.cli("projects", "--json")).json[0]


def working_on(model, page):
    return until(lambda: any(f"only that: page {page}\n" in seen.text for seen in model.requests))


async def test_ten_items_survive_two_kills_and_a_claim_that_comes_too_early(
    rig, other_model, world
):
    hangs = {"3", "7"}
    other_model.script = worker([*map(str, range(10))], too_early={"5"}, hangs=hangs)
    await rig.spawn(OPS, model=other_model)
    await begin(rig)

    for page in ("3", "7"):
        await working_on(other_model, page)
        await rig.kill()
        assert sum(item["note"] is not None for item in (await project(rig))["items"]) == int(page)
        hangs.remove(page)
        await rig.spawn()

    await until(lambda: any("(done): 10 of 10" in text for text in world.texts("report")))
    assert [item["note"] for item in (await project(rig))["items"]] == [
        f"Wrote {n}." for n in range(10)
    ]
    assert any("test -s 5.md')` ended with status 1" in seen.last for seen in other_model.requests)
    last = other_model.requests[-1]
    assert last.step == 1 and "Note: Wrote 8." in last.text and len(world.messages("question")) == 1
    (file,) = rig.home.workspace.glob("projects/*/progress.md")
    await until(lambda: file.read_text().count("- [x]") == 10)


async def test_the_owner_hears_of_progress_and_can_stop_take_up_and_steer(rig, model, world):
    hangs = {"b"}
    model.script = worker("abc", hangs=hangs)
    await rig.start(OPS, main='timeout = "1d"')
    await begin(rig)
    await working_on(model, "b")

    rig.clock.advance(hours=2)
    assert "1 of 3 items done" in (await rig.told("progress", 2))[1]
    going = await project(rig)
    await rig.cli("projects", "stop", going["id"])
    await until(lambda: any(f"retry {going['run']}" in text for text in world.texts("report")))

    hangs.clear()
    model.will(Use(("wait", {"until": "1d"})))
    await rig.cli("retry", going["run"])
    await rig.reaches(going["run"], "waiting")
    assert (await rig.cli("projects", "steer", going["id"], "Only an index more.")).status == 0

    await until(lambda: any("(done)" in text for text in world.texts("report")))
    assert [item["title"] for item in (await project(rig))["items"]] == [
        "page a",
        "page b",
        "page index",
    ]


async def test_it_spends_no_more_than_the_budget_that_was_approved(rig, model):
    work = worker([*map(str, range(30))])

    def costly(seen):
        action = work(seen)
        action.output_tokens = 8000
        return action

    model.script = costly
    await rig.start(OPS)
    await begin(rig)

    question = await rig.question()
    assert "could pass $2.00" in question["text"]
    spent = [run["usd"] for run in await rig.runs() if run["trigger"].startswith("project:")]
    assert 1.8 < sum(spent) <= 2 and len(spent) > 5
    await rig.answer(question)
    assert (await rig.question())["id"] != question["id"]
    assert 3.6 < sum(run["usd"] for run in await rig.runs() if run["trigger"] != "chat") <= 4
