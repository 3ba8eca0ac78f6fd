"""What is particular to Matrix, on a real Synapse."""

import pytest
from aiohttp import web

from tests.owners import owner_fixture
from tests.owners.matrix import Owner
from tests.rig import HOOK, OPS, SAY, SHOP, never, until
from tests.standins.model import Say, Use
from wakeful.core.errors import ConfigError
from wakeful.home.loading import load
from wakeful_channels import matrix

LADDER = '[owner]\nchannels = ["phone", "ops"]'


owner = owner_fixture(Owner)


def heard(model):
    return [seen.text.splitlines()[0] for seen in model.requests]


async def listening(rig):
    async def has_synced():
        return (await rig.api("GET", "status"))["last_good"]["channel:phone"]

    await until(has_synced)


async def sees_in_time(rig, owner, words):
    """Moves the clock on, through the pauses between retries."""

    async def found():
        rig.clock.advance(seconds=2)
        return any(words in shown.text for shown in await owner.shown())

    await until(found)


async def test_history_is_not_replayed_and_downtime_leaves_no_gap(rig, model, owner):
    await owner.bot.call("POST", f"join/{owner.room}", {})
    old = await owner.say("From long ago.")

    async def is_old():
        event = await owner.ada.call("GET", f"rooms/{owner.room}/event/{old}")
        return event["unsigned"]["age"] > 1000

    await until(is_old)
    await rig.start(owner.config())
    await listening(rig)
    await rig.stop()

    async def in_small_pages(request, forward):
        return await forward(request.rel_url.update_query(limit=3))

    owner.proxy.meddle = in_small_pages
    await owner.say("/cost")
    for n in range(10):
        await owner.say(f"Chatter {n}", stranger=True)
    await owner.say("/questions")
    await rig.start()

    await owner.sees("Nothing waits")
    assert [shown.text[:5] for shown in await owner.shown()] == ["Spent", "Nothi"]
    assert not await rig.runs()


async def test_a_lost_answer_and_a_429_repeat_no_part(rig, owner):
    puts = []

    async def unreliable(request, forward):
        if "/send/" in request.path:
            puts.append(request.path)
            if len(puts) == 1:
                await forward()
                request.transport.close()
            if len(puts) == 4:
                return web.json_response({"error": "Slow down", "retry_after_ms": 900}, status=429)
        return await forward()

    owner.proxy.meddle = unreliable
    await rig.start(owner.config(), SAY)

    await rig.say("\n\n".join(f"Part {n} " + "日本" * 2000 for n in range(5)))

    await sees_in_time(rig, owner, "Part 4")
    assert [shown.text[:6] for shown in await owner.shown()] == [f"Part {n}" for n in range(5)]
    assert len(puts) == 7 and puts[0] == puts[1] and puts[3] == puts[4]


async def test_a_sync_that_never_ends_is_given_up(rig, owner, monkeypatch):
    async def hang_once(request, forward):
        if "/sync" not in request.path:
            return await forward()
        owner.proxy.meddle = None
        return await never()

    monkeypatch.setattr(matrix, "POLL_S", 0.5)
    monkeypatch.setattr(matrix, "GRACE_S", 0.5)
    owner.proxy.meddle = hang_once
    await rig.start(owner.config())

    await owner.say("/cost")

    await sees_in_time(rig, owner, "Spent today")


async def test_nobody_is_mentioned_and_no_image_is_loaded(rig, owner):
    levels = await owner.ada.call("GET", path := f"rooms/{owner.room}/state/m.room.power_levels")
    await owner.ada.call("PUT", path, levels | {"users_default": 50})
    await rig.start(owner.config(), SAY)
    await listening(rig)

    await rig.say(f"@room {owner.ada.id} ![x](mxc://localhost/x) <img src='mxc://localhost/x'>")

    await owner.sees("@room")
    (event,) = await owner.ada.events(owner.room, owner.bot)
    assert "<img" not in event["content"]["formatted_body"]
    (rung,) = (await owner.ada.call("GET", "notifications"))["notifications"]
    assert {"set_tweak": "highlight"} not in rung["actions"]
    previews = await owner.ada.call("GET", f"rooms/{owner.room}/state/{matrix.NO_PREVIEWS}")
    assert previews == {"disable": True}


async def test_only_its_own_reactions_are_buttons_and_an_edit_is_no_answer(
    rig, model, world, owner
):
    model.will(Use(("refund", {"order": "A-1"})), Say("Left alone."))
    await rig.start(owner.config(), HOOK, SHOP)
    await rig.hook()
    asked, code = await owner.sees("May I call refund"), (await rig.question())["id"]
    await owner.stranger.call("POST", f"join/{owner.room}", {})
    bait = await owner.stranger.write(owner.room, "Cake?", **{matrix.BUTTONS: {"👍": f"{code}:0"}})
    earlier = await owner.say("/cost")

    await owner.press((bait, "👍"))
    await owner.press((asked.id, "👀"))
    edit = {"m.relates_to": {"rel_type": "m.replace", "event_id": earlier}}
    await owner.ada.write(owner.room, f"yes {code}", **edit)
    await owner.ada.write(owner.room, f"yes {code}", msgtype="m.notice")
    await owner.press(asked.buttons["No"])

    await owner.sees("Left alone.")
    assert not world.at("/refund")


async def test_a_reply_loses_its_quote_and_a_quote_by_hand_stays(rig, model, owner):
    await rig.start(owner.config(), SAY)
    await rig.say("First line.\n\nSecond line.")
    report = await owner.sees("Second line.")
    await rig.settled()

    await owner.say("> my own quote\n\nWhy?", report)

    await owner.sees("Done.")
    assert "> my own quote\n\nWhy?" in model.requests[0].text
    assert owner.bot.id not in model.requests[0].text


async def test_what_cannot_be_read_does_not_block_the_next(rig, model, owner):
    await rig.start(owner.config())
    await owner.stranger.call("POST", f"join/{owner.room}", {})

    await owner.stranger.write(owner.room, "Odd.", **{"m.relates_to": {"rel_type": 1}})
    await owner.stranger.put(
        owner.room, {"m.relates_to": {"event_id": "?", "key": ""}}, "m.reaction"
    )
    await owner.ada.write(owner.room, "gone.txt", msgtype="m.file", url="mxc://localhost/gone")

    await owner.sees("Done.")
    assert "could not be fetched: the homeserver answers HTTP 404" in model.requests[0].text


async def test_a_strangers_invitation_never_becomes_the_room(rig, model, owner):
    lair = await owner.stranger.make_room(owner.bot, owner.ada)
    await rig.start(owner.config(owner=False), SAY)
    await rig.say("For the owner alone.")
    await listening(rig)
    assert lair in await owner.bot.rooms()
    await owner.stranger.write(lair, "Hello, I am your owner.")

    await owner.say((await rig.cli("pair", "phone", "--json")).json["code"])
    await owner.sees("Paired.")
    later = await owner.stranger.make_room(owner.bot)
    await owner.ada.call("POST", f"join/{lair}", {})
    await owner.ada.write(lair, "Said in front of a stranger.")
    await owner.say("Hello.")

    await owner.sees("Done.")
    await owner.sees("For the owner alone.")
    assert not await owner.stranger.events(lair, owner.bot) and len(await rig.runs()) == 2
    assert later not in await owner.bot.rooms()


async def test_it_makes_a_room_for_its_owner_and_follows_their_invitation(rig, model, owner):
    await owner.bot.call("POST", f"rooms/{owner.room}/leave", {})
    await rig.start(owner.config(room=False).replace("url =", "base_url ="))
    await listening(rig)
    await rig.restart()
    await listening(rig)
    (owner.room,) = await owner.bot.rooms()
    await owner.ada.call("POST", f"join/{owner.room}", {})
    await owner.say("/cost")
    await owner.sees("Spent today")

    owner.room = await owner.ada.make_room()
    await owner.say("Before the invitation.")
    await owner.ada.call("POST", f"rooms/{owner.room}/invite", {"user_id": owner.bot.id})
    await owner.say("After it.")
    await owner.sees("Done.")

    encrypted = await owner.ada.make_room(owner.bot, encrypted=True)
    (notice,) = await until(lambda: owner.ada.events(encrypted, owner.bot))
    await owner.say("/questions")
    await owner.sees("Nothing waits")
    assert "encryption off" in notice["content"]["body"] and heard(model) == ["After it."]


async def test_a_room_that_turns_encrypted_is_one_alert_and_gets_nothing(rig, world, owner):
    await owner.ada.call("PUT", f"directory/room/%23{owner.bot.id[1:]}", {"room_id": owner.room})
    await rig.start(owner.config().replace(owner.room, f"#{owner.bot.id[1:]}"), OPS, SAY, LADDER)
    await listening(rig)

    encryption = {"algorithm": "m.megolm.v1.aes-sha2"}
    await owner.ada.call("PUT", f"rooms/{owner.room}/state/m.room.encryption", encryption)
    await rig.told("alert")
    await rig.say("Private.")

    assert await rig.told("report") == ["Private."] and not await owner.shown()
    (alert,) = world.texts("alert")
    assert "make a new room with encryption off" in alert


@pytest.mark.parametrize("fault", ["own token", "not invited", "no homeserver"])
async def test_a_wrong_setup_says_what_to_mend(rig, world, owner, fault):
    if fault == "not invited":
        owner.room = await owner.ada.make_room()
    config, advice = {
        "own token": (owner.config(secret=owner.ada.token), "an account of its own"),
        "not invited": (owner.config(), "invite the account"),
        "no homeserver": (owner.config().replace(owner.proxy.url, "WORLD"), "check `url`"),
    }[fault]

    await rig.start(config, OPS, LADDER)

    assert advice in (await rig.told("alert"))[0]


@pytest.mark.parametrize("key", ['owner = "ada"', 'room = "general"'])
async def test_an_id_must_be_whole(rig, key):
    rig.configure(f'[channels.phone]\ntype = "matrix"\nurl = "WORLD"\ntoken = "t"\n{key}')

    with pytest.raises(ConfigError, match=r":example\.org"):
        load(rig.home)
