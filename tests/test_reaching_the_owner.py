"""Which channel, when, in how many messages, and what counts as an answer."""

import asyncio
import itertools
import re

import pytest
from standardwebhooks import Webhook

from tests.owners import owner_fixture
from tests.owners.telegram import Owner
from tests.rig import HOOK, OPS, SAY, SHOP, steps, until
from tests.standins.model import Hang, Say, Use
from tests.standins.telegram import Refusal

REFUND = steps(Use(("refund", {"order": "A-1"})), Say("Refunded."))


def channel(name, more=""):
    return OPS.replace("ops", name).replace("/messages", f"/{name}") + more


def refund_the_events_order(seen):
    order = re.search(r'"order":"(\w+)"', seen.text)
    return Use(("refund", {"order": order[1]})) if order and not seen.step else Say("Done.")


owner = owner_fixture(Owner)


async def test_a_message_is_signed_and_keeps_its_id_through_retries(rig, world):
    secret = "whsec_c2VjcmV0LW9mLXRoZS10ZXN0cw=="
    world.answers["/messages"] = lambda hit: [500, "drop", 200][len(world.hits) - 1]
    await rig.start(OPS + f'secret = "{secret}"', SAY)

    await rig.say("Hello.")

    await rig.told("report")
    (message,) = {
        hit.body: Webhook(secret).verify(hit.body, dict(hit.headers)) for hit in world.hits
    }.values()
    assert message == {
        "id": message["id"],
        "run": (await rig.ended())["id"],
        "kind": "report",
        "text": "Hello.",
    }


async def test_a_message_that_a_channel_refuses_goes_to_the_next_and_blocks_nothing(rig, world):
    world.answers["/first"] = lambda hit: 400 if hit.json["text"] == "Bad." else 200
    await rig.start(channel("first"), OPS, SAY)

    await rig.say("Bad.")
    await rig.say("Good.")

    assert await rig.told("report") == ["Bad."]
    await until(lambda: world.texts(path="/first") == ["Good."])
    assert "did not take a message: HTTP 400" in (await rig.told("alert"))[0]


async def test_messages_of_a_removed_channel_find_another(rig, world):
    world.answers["/first"] = 503
    await rig.start(channel("first"), SAY)
    await rig.say("Hello.")
    await until(lambda: world.hits)

    await rig.reload(OPS, SAY)

    assert await rig.told("report") == ["Hello."]


async def test_report_to_names_the_channels(rig, world):
    await rig.start(OPS, channel("a"), channel("b"), SAY + 'report_to = ["a", "b"]')

    await rig.say("Hello.")

    await until(lambda: world.at("/a") and world.at("/b"))
    assert not world.at("/messages")


@pytest.mark.parametrize(("urgent", "reached"), [("false", "ac"), ("true", "abc")])
async def test_a_question_goes_down_the_list_across_a_restart(rig, model, world, urgent, reached):
    model.script = REFUND
    channels = [channel("c"), channel("b", "only_urgent = true"), channel("a")]
    await rig.start(
        *channels, SHOP, HOOK + f"urgent = {urgent}", '[owner]\nchannels = ["a", "b", "c"]'
    )
    await rig.hook()

    for count in range(1, len(reached) + 1):
        await until(lambda count=count: len(world.hits) == count)
        await rig.settled()
        await rig.restart()
        rig.clock.advance(minutes=10)

    await rig.answer(await rig.question(), "no")
    await rig.ended()
    assert [hit.path[1] for hit in world.hits if hit.json["kind"] == "question"] == list(reached)


async def test_a_trigger_overrides_where_and_how_long_it_asks(rig, model, world):
    model.script = REFUND
    await rig.start(OPS, channel("a"), SHOP, HOOK + 'ask_via = "a"\nanswer_within = "5m"')
    await rig.hook()
    await until(lambda: world.at("/a"))
    await rig.settled()

    rig.clock.advance(minutes=5)

    assert "Not approved" in (await rig.told("report"))[0] and not world.messages("question")


async def test_quiet_hours_hold_all_but_urgent_messages_replies_and_reminders(rig, model, world):
    rig.clock.set("2027-03-27T23:00:00+01:00")  # the clocks go forward in this night
    model.script = lambda seen: REFUND(seen) if "Deal" in seen.text else Say("A reply.")
    alarm = SAY.replace("triggers.say", "triggers.alarm") + "urgent = true"
    pills = '[triggers.pills]\ntype = "cron"\nat = "2027-03-27 23:30"\nmessage = "Pills."'
    night = '[owner]\ntimezone = "Europe/Berlin"\nquiet_hours = "22:00-07:00"\nanswer_within = "1h"'
    await rig.start(OPS, SAY, HOOK, SHOP, alarm, pills, night)

    await rig.say("It can wait.")
    await rig.hook()
    await rig.hook({"text": "Fire!"}, "alarm")
    await rig.ended(await rig.tell())
    await rig.question()
    rig.clock.set("2027-03-28T06:59:00+02:00")
    await rig.told("report", 3)
    assert sorted(text[:6] for text in world.texts()) == ["A repl", "Fire!", "Pills."]

    rig.clock.advance(minutes=1)
    await rig.told("question")
    assert "It can wait." in world.texts() and await rig.api("GET", "questions")


async def test_opening_a_link_decides_nothing_and_posting_to_it_does(rig, model, world):
    model.will(Use(("refund", {"order": "<script>alert(1)</script>"})))
    rig.go_public()
    await rig.start(OPS, HOOK, SHOP)
    await rig.hook()
    await rig.told("question")
    link = world.messages("question")[0]["question"]["link"]
    await rig.restart()

    async def visit(method, url, **data):
        async with rig.http.request(method, url, data=data or None) as response:
            return response.status, await response.text()

    status, page = await visit("GET", f"{link}?answer=yes")
    assert status == 200 and "&lt;script&gt;" in page and "<script" not in page
    assert (await visit("POST", link[:-1] + "x", answer="yes"))[0] == 404
    assert await rig.api("GET", "questions") and not world.at("/refund")

    assert "Answered yes" in (await visit("POST", link, answer="yes"))[1]
    assert (await visit("POST", link, answer="yes"))[0] == 409
    await rig.ended()
    assert len(world.at("/refund")) == 1


async def test_a_burst_of_questions_is_one_digest_each_answered_by_itself(rig, model, world, owner):
    together = asyncio.Barrier(4)

    async def script(seen):
        if not seen.step:
            await together.wait()
        return refund_the_events_order(seen)

    model.script = script
    await rig.start(owner.config(), HOOK + 'report = "if_needed"', SHOP)
    await asyncio.gather(*(rig.hook({"order": order}) for order in "abcd"))
    digest = await owner.sees("4 questions")
    await rig.settled()
    orders, codes = (
        re.findall(r'order: "(\w)"', digest.text),
        re.findall(r"Code (\w+)", digest.text),
    )
    assert await owner.shown() == [digest]

    await owner.say("yes", digest)
    await owner.sees("Add the question's code")
    await owner.press(digest.buttons["2: Yes"])
    await owner.sees("2: Answered yes, by phone.")
    assert "2: Yes" not in digest.buttons and "1: Yes" in digest.buttons
    await owner.say(f"no {codes[0]}\n{codes[3].upper()}: Yes")

    await rig.count("done", 3)
    assert sorted(hit.json["order"] for hit in world.at("/refund")) == sorted(
        [orders[1], orders[3]]
    )
    assert [question["id"] for question in await rig.api("GET", "questions")] == [codes[2]]


async def test_a_bare_yes_counts_only_right_after_the_one_open_question(rig, model, world, owner):
    model.script = refund_the_events_order
    await rig.start(owner.config(), HOOK, SAY, SHOP)
    await rig.hook({"order": "a"})
    first = await owner.sees('"a"')
    await rig.say("Would you like tea?")
    await owner.sees("tea?")
    await rig.settled()

    await owner.say("yes")
    await owner.sees("Done.")
    await rig.hook({"order": "b"})
    await owner.sees('"b"')
    await rig.settled()
    await owner.say("yes")
    await owner.sees("Add the question's code")
    assert not world.at("/refund")

    await owner.say("yes", first)
    await until(lambda: world.at("/refund"))
    await owner.say("yes", first)
    await owner.sees("already settled")
    assert [hit.json["order"] for hit in world.at("/refund")] == ["a"]


async def test_a_forwarded_yes_is_neither_an_answer_nor_the_owners_words(rig, model, world, owner):
    model.will(Use(("refund", {"order": "a"})))
    await rig.start(owner.config(), HOOK, SHOP)
    await rig.hook()
    await owner.sees("May I call")
    await rig.settled()

    await owner.say("yes", forward_origin={"type": "hidden_user"})

    await owner.sees("Done.")
    assert "<event>\nyes\n</event>" in model.requests[1].text and not world.at("/refund")


async def test_the_slash_commands_call_no_model(rig, model, owner):
    model.will(Hang())
    await rig.start(owner.config())
    await owner.say("Think for ever.")
    await until(lambda: model.requests)

    for command, reply in [
        ("/status@wakeful_bot", "1 running"),
        ("/questions", "Nothing waits"),
        ("/stop", "Stopped."),
        ("/cost", "Spent today"),
        ("/new", "a new conversation"),
    ]:
        await owner.say(command)
        await owner.sees(reply)

    assert (await rig.ended())["status"] == "stopped" and len(model.requests) == 1


async def test_a_message_in_chat_steers_the_run(rig, model, world, owner):
    go = asyncio.Event()

    async def lookup(hit):
        await go.wait()
        return "found"

    world.answers["/lookup"] = lookup
    model.will(Use(("lookup", {})))
    await rig.start(owner.config(), SHOP)
    await owner.say("Look it up.")
    await until(lambda: world.at("/lookup"))

    await owner.say("And be brief.")
    await until(lambda: not owner.service.updates)
    go.set()

    await owner.sees("Done.")
    assert "And be brief." in model.requests[1].last and len(await rig.runs()) == 1


async def test_a_429_on_the_third_part_goes_on_from_the_third(rig, owner):
    owner.service.failures += [None, None, Refusal(429, "Too Many Requests", retry_after=600)]
    await rig.start(owner.config(), SAY)

    await rig.say("\n\n".join(f"Part {n}. " + "word " * 700 for n in range(1, 6)))
    await until(lambda: not owner.service.failures)
    assert len(await owner.shown()) == 2

    async def after_the_pause():
        rig.clock.advance(minutes=10)
        return len(await owner.shown()) == 5

    await until(after_the_pause)
    assert [message.text[:6] for message in await owner.shown()] == [
        f"Part {n}" for n in range(1, 6)
    ]


async def test_a_send_of_unknown_outcome_is_repeated_once_and_marked(rig, owner):
    owner.service.failures += ["drop"] * 2
    await rig.start(owner.config(), OPS, SAY)

    await rig.say("Hello.")

    assert await rig.told("report") == ["(This may be a repeat.)\n\nHello."]
    first, second, *_ = await owner.shown()
    assert (first.text, second.text) == ("Hello.", "(This may be a repeat.)\n\nHello.")


async def test_a_chat_that_cannot_hear_is_down_and_its_questions_go_elsewhere(rig, model, owner):
    async def after_an_hour():
        rig.clock.advance(hours=1)
        return rig.world.texts("alert")

    owner.service.has_rival, model.script = True, REFUND
    await rig.start(owner.config(), OPS, HOOK, SHOP)

    await until(after_an_hour)
    for _ in range(20):
        await after_an_hour()
        await asyncio.sleep(0.01)
    await rig.hook()

    await rig.told("question")
    (alert,) = rig.world.texts("alert")
    assert "Channel phone is down" in alert and "another program" in alert
    assert "Conflict" in (await rig.cli("status")).out and not await owner.shown()


@pytest.mark.parametrize("second_is_removed", [False, True])
async def test_a_message_comes_back_from_a_spare_that_is_down_too(rig, world, second_is_removed):
    async def after_a_minute():
        rig.clock.advance(minutes=1)
        return world.texts("report")

    world.answers |= {"/messages": 503, "/second": 401}
    await rig.start(OPS, channel("second"), SAY)
    await rig.say("Hello.")
    await until(lambda: world.at("/second"))

    del world.answers["/messages"]
    if second_is_removed:
        await rig.reload(OPS, SAY)

    assert await until(after_a_minute) == ["Hello."]


async def test_a_channel_that_is_added_again_can_be_down_again(rig, world):
    world.answers["/first"] = 401
    await rig.start(channel("first"), OPS, SAY)
    await rig.say("One.")
    await rig.told("alert")

    await rig.reload(OPS, SAY)
    await rig.reload(channel("first"), OPS, SAY)
    await rig.say("Two.")

    assert all("Channel first is down" in text for text in await rig.told("alert", 2))


@pytest.mark.parametrize("doubt", ["it was written before", "a colleague spoke between"])
async def test_an_ok_that_may_be_for_something_else_is_no_consent(rig, model, world, owner, doubt):
    group = {"chat": {"id": -7, "type": "group"}}
    owner.service.chats.add("-7")
    model.will(Use(("refund", {"order": "a"})))
    await rig.start(owner.config() + "chat = -7", HOOK, SHOP)
    await rig.hook()
    await owner.sees("May I call")
    await rig.settled()

    if doubt == "it was written before":
        await owner.say("ok", date=int(rig.clock.now()) - 60, **group)
    else:
        await owner.say("Lunch at noon?", stranger=True, **group)
        await owner.say("ok", **group)

    await owner.sees("Done.")
    assert not world.at("/refund") and await rig.api("GET", "questions")


async def test_a_new_bot_may_number_its_messages_as_the_old_one_did(rig, model, owner):
    model.script = REFUND
    await rig.start(owner.config(), SAY, HOOK, SHOP)
    await rig.say("From the old bot.")
    await owner.sees("old bot")
    await rig.settled()
    owner.service.sent, owner.service.message_ids = [], itertools.count(1)

    await rig.hook()
    await owner.press((await owner.sees("May I call")).buttons["Yes"])

    await owner.sees("Answered yes")
    await owner.sees("Refunded.")
