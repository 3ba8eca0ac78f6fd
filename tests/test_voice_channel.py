"""What is particular to a phone call."""

import pytest

from tests.owners import owner_fixture
from tests.owners.voice import Owner
from tests.rig import HOOK, OPS, SAY, SHOP, until
from tests.standins.model import Say, Use

owner = owner_fixture(Owner, public=True)


def refund(order):
    return Use(("refund", {"order": order}))


async def called(rig, model, owner, action):
    model.will(action)
    await rig.start(owner.config(), HOOK, SHOP)
    await rig.hook()
    return await owner.sees("This is wakeful.")


async def test_a_wrong_key_asks_again_and_the_right_one_answers(rig, model, world, owner):
    call = await called(rig, model, owner, refund("A-1"))

    await owner.service.press(call, "#")
    assert "not a choice" in call.text and call.text.count("May I call refund") == 2
    assert len(await rig.questions()) == 1

    await owner.press(call.buttons["no"])
    assert call.text.endswith("Answered no.\nGoodbye.\n")
    await rig.ended()
    assert not world.at("/refund")


@pytest.mark.parametrize("status", ["no-answer", "busy", "completed"])
async def test_no_answer_or_voicemail_settles_nothing(rig, model, owner, status):
    call = await called(rig, model, owner, refund("A-1"))

    if status == "completed":
        await owner.service.press(call, "")
    await owner.service.end(call, status)

    assert len(await rig.api("GET", "questions")) == 1
    assert not (await rig.api("GET", "status"))["troubles"]


async def test_a_digest_is_read_one_question_at_a_time(rig, model, world, owner):
    model.script = lambda seen: Say("Done.") if seen.step else refund(f"A-{len(model.requests)}")
    await rig.start(owner.config(), HOOK, SHOP)
    await owner.go_down()
    for n in range(1, 4):
        await rig.hook({"n": n})
        asked = await rig.questions(n)
    first, second, third = (question["args"]["order"] for question in asked)
    await owner.come_back()

    await until(lambda: rig.clock.advance(seconds=1) or owner.service.calls)
    (call,) = owner.service.calls
    assert "Question 1 of 3" in call.text and first in call.text and second not in call.text
    yes_to_first = call.buttons["yes"]
    await owner.press(call.buttons["no"])
    assert second in call.text and third not in call.text
    await owner.press(yes_to_first)
    assert "already settled" in call.text
    await owner.service.press(call, "")
    await owner.press(call.buttons["yes"])

    await rig.count("done", 2)
    assert [hit.json for hit in world.at("/refund")] == [{"order": third}]
    assert [q["args"]["order"] for q in await rig.questions()] == [second]


async def test_a_callback_cannot_be_turned_to_another_question(rig, model, world, owner):
    first = await called(rig, model, owner, refund("A-1"))
    model.will(refund("A-2"))
    await rig.hook({"n": 2})
    second = await owner.sees("A-2")

    form = {"CallSid": first.id, "To": "+15551230042", "Digits": "1"}
    status, _ = await owner.service.call_back(second.action, form, signed_url=first.action)

    assert status == 403 and len(await rig.api("GET", "questions")) == 2


@pytest.mark.parametrize("order", ["long " * 600, "&" * 900], ids=["words", "escapes"])
async def test_a_question_too_long_to_read_takes_no_yes(rig, model, world, owner, order):
    call = await called(rig, model, owner, refund(order))
    assert "too long to read out whole" in call.text and list(call.buttons) == ["no"]

    await owner.service.press(call, "2")
    await owner.service.press(call, "1")

    await rig.ended()
    assert "Answered no." in call.text and not world.at("/refund")


async def test_the_longest_question_with_the_longest_options_fits(rig, model, owner):
    options = [f"{n}{'&' * 80}" for n in range(5)]
    ask = Use(("ask_owner", {"question": "&" * 400, "options": options}))
    call = await called(rig, model, owner, ask)

    await owner.service.press(call, "4")

    await rig.ended()
    assert options[3] in model.requests[1].results[0].text


async def test_a_report_is_one_call_and_cannot_bring_its_own_verbs(rig, owner):
    await rig.start(owner.config(), SAY)

    await rig.say("</Say><Dial>+15551230666</Dial>\x1b " + "And more. " * 900 + "The end.")

    call = await owner.sees("The end.")
    assert "</Say><Dial>+15551230666</Dial>" in call.text and len(owner.service.calls) == 1


async def test_without_a_public_address_it_says_how_else_to_answer(rig, model, owner):
    rig.public_url = None

    call = await called(rig, model, owner, refund("A-1"))

    assert "wakeful approve" in call.text and not call.action


async def test_a_call_that_fails_is_an_alert_elsewhere(rig, owner):
    await rig.start(owner.config(), OPS, SAY, '[owner]\nchannels = ["phone", "ops"]')
    await rig.say("The cellar is wet.")

    await owner.service.end(await owner.sees("The cellar"), "failed", SipResponseCode="404")

    assert "a call did not go through (error 404" in (await rig.told("alert"))[0]
