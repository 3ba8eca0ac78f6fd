"""Practice: the agent works on what it failed at or lacks, and can touch nothing else."""

from tests.rig import OPS
from tests.standins.model import Fail, Say, Use
from tests.test_own_tools import COUNT, find, put_tool, use
from tests.test_skills import listed, load, results, save, skills


async def test_a_tool_that_keeps_failing_is_taken_out_and_practice_repairs_it(rig, model):
    fussy = (
        "def run(text):\n    if not text:\n        raise ValueError('no text')\n"
        "    return {'a b': 2}[text]"
    )
    put_tool(rig.home, script=fussy)
    await rig.start(OPS)

    for text in ("x", "", "y"):
        await results(rig, use(text))
    assert listed(rig.home)["word-count"]["out_of_use"] is None
    last, found, loaded = await results(rig, use("z"), find(), load("word-count"))

    assert "KeyError: 'z'" in last and "None found" in found and "out of use" in loaded
    assert "`wakeful practice`" in (await rig.told("alert"))[0]
    assert "out of use: it failed in 3 runs" in skills(rig.home).stdout

    model.will(Use(save("word-count", script=COUNT)))
    begun = (await rig.cli("practice", "--usd", "0.3", "--json")).json
    await rig.answer(await rig.question())
    await rig.ended(begun["run"])

    task = model.requests[-1].text
    assert "word-count" in begun["about"] and "KeyError: 'z'" in task and "$0.30 left" in task
    assert await results(rig, use("z")) == ["1"]


async def test_practice_takes_each_lack_and_failure_once_and_can_touch_nothing(rig, model):
    await rig.start(OPS)
    await results(rig, find("barcode decoder"))
    model.will(Use(("read_file", {"path": "meter.png"})), Fail(400, message="Too odd."))
    await rig.ended(await rig.tell("Read the meter."))
    reach = [("write_file", {"path": "a", "content": ""}), ("run_command", {"command": "touch a"})]
    model.will(Use(*reach, ("notify", {"text": "Hi"})), Say("No luck."))

    tasks = []
    while run := (await rig.api("POST", "practice", usd=0.2))["run"]:
        await rig.ended(run)
        tasks.append(model.requests[-1].text)

    failure, lack = tasks
    assert "Read the meter." in failure and "read_file failed" in failure and "barcode" in lack
    assert failure.count("No such tool") == 3 and not [*rig.home.workspace.iterdir()]
    await rig.api("POST", "practice", status=400, usd=0)
    await rig.api("POST", "practice", status=400, agent="nobody")
