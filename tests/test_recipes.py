"""Each recipe in config/recipes, as it is written, with only its addresses changed."""

import hashlib
import hmac
import json
import re
from pathlib import Path

from aiohttp import web

from tests.owners import owner_fixture
from tests.owners.telegram import Owner
from tests.rig import until
from tests.servers.dovecot import Mailbox, mail
from tests.servers.mosquitto import Mosquitto
from tests.standins.model import Say, Use
from wakeful.cli import client
from wakeful.store import kept

CONFIG = Path(__file__).parents[1] / "config"
REACHES_THE_WORLD = '[agents.main]\nprivate_hosts = ["127.0.0.1"]'


owner = owner_fixture(Owner)


async def cook(rig, owner, name, changes=()):
    text = (CONFIG / "recipes" / f"{name}.toml").read_text()
    for pattern, replacement in [
        (r"\[models.main\]\n(.+\n)+", ""),
        (r"\[channels.phone\]\n(.+\n)+", owner.config() + "\n"),
        *changes,
    ]:
        text, count = re.subn(pattern, replacement, text)
        assert count, pattern
    rig.home.env.write_text((CONFIG / "example.env").read_text())
    await rig.start(text)


async def has_looked(rig, trigger):
    await until(lambda: client.read(rig.home, kept.get, f"trigger:{trigger}", kept.CURSOR))


async def test_inbox_triage(rig, model, owner):
    def script(seen):
        id = re.search(r'"id":"([^"]+)"', seen.text)[1]
        if seen.step:
            return Say("Triaged.")
        if "Weekly" in seen.text:
            return Use(("file_mail", {"id": id, "move_to": "Receipts"}))
        return Use(("notify", {"text": "The roof leaks."}))

    mailbox, model.script = Mailbox(), script
    await mailbox.start()
    await cook(rig, owner, "inbox-triage", [(r'url = "imaps.*\n.*\n.*\n', mailbox.keys)])
    await has_looked(rig, "inbox")

    mailbox.put(mail(subject="Weekly news"), mail(subject="The roof"))

    await rig.count("done", 2)
    await rig.settled()
    assert [message.text for message in await owner.shown()] == ["The roof leaks."]
    assert len(mailbox.messages("Receipts")) == len(mailbox.messages()) == 1
    await rig.stop()
    await mailbox.stop()


async def test_github_triage(rig, model, world, owner):
    label, comment = {"number": 7, "labels": ["bug"]}, {"number": 7, "body": "Which version?"}
    model.will(Use(("label_issue", label), ("comment_on_issue", comment)), Say("Triaged."))
    await cook(rig, owner, "github-triage", [("https://api.github.com", world.url)])
    body = json.dumps({"action": "opened", "issue": {"number": 7, "title": "It crashes"}}).encode()
    mac = hmac.new(b"replace-with-the-webhooks-secret", body, hashlib.sha256).hexdigest()

    headers = {"X-GitHub-Event": "issues", "X-Hub-Signature-256": f"sha256={mac}"}
    await rig.request("POST", "/hooks/issues", data=body, headers=headers)

    asked = await owner.sees("Which version?")
    assert [hit.path for hit in world.hits] == ["/repos/OWNER/REPO/issues/7/labels"]
    await owner.press(asked.buttons["Yes"])
    await owner.sees("Triaged.")
    assert world.at("/repos/OWNER/REPO/issues/7/comments")[0].json == comment


async def test_garage_door(rig, model, owner, tmp_path):
    async def door(state):
        before = broker.acknowledged
        await broker.publish("home/garage/door", state)
        await until(lambda: broker.acknowledged > before)
        rig.clock.advance(minutes=10)

    async def is_listening():
        return (await rig.api("GET", "status"))["last_good"]["trigger:garage"]

    close = Use(("mqtt_publish", {"topic": "home/garage/door/set", "payload": "close"}))
    model.will(close, Say("It was shut by hand."), close, Say("I shut it."))
    broker = Mosquitto(tmp_path / "mosquitto")
    await broker.start()
    try:
        await cook(rig, owner, "garage-door", [("mqtt://127.0.0.1:1883", broker.url)])
        await until(is_listening)

        await door("open")
        await owner.sees("May I call mqtt_publish")
        await door("closed")
        await owner.sees("No longer needed")
        await owner.sees("shut by hand")
        assert "door/set" not in broker.log

        await door("open")
        question = await rig.question()
        await owner.press((await owner.sees(question["id"])).buttons["Yes"])
        await owner.sees("I shut it.")
        assert broker.log.count("'home/garage/door/set'") == 1
    finally:
        await rig.stop()
        await broker.stop()


async def test_server_check(rig, model, owner, tmp_path):
    (tmp_path / "df").write_text("/ 40%")
    model.will(
        Use(("disk_use", {"path": str(tmp_path)})), Use(("notify", {"text": "Logs fill /."}))
    )
    rig.clock.set("2027-03-01T12:00:00+00:00")
    changes = [
        (r'\["df".*', f'["cat", "{tmp_path}/df"]'),
        (r"\[owner\]", '[owner]\ntimezone = "UTC"'),
    ]
    await cook(rig, owner, "server-check", changes)
    await has_looked(rig, "server")

    (tmp_path / "df").write_text("/ 97%")
    rig.clock.set("2027-03-02T03:00:00+00:00")
    await rig.ended()
    assert "97%" in model.requests[0].text and str(tmp_path) in model.requests[1].last
    assert not await owner.shown()

    rig.clock.set("2027-03-02T07:00:00+00:00")
    await owner.sees("Logs fill /.")


async def test_morning_briefing(rig, model, world, owner):
    world.answers["/"] = lambda _: web.Response(
        text="<a href=/7>Rain</a>", content_type="text/html"
    )
    model.will(
        Use(*(("fetch", {"url": world.url + path}) for path in ("/Lisbon?format=4", "/"))),
        Use(("fetch", {"url": f"{world.url}/7"})),
        Say("Take an umbrella."),
    )
    rig.clock.set("2027-03-01T06:00:00+00:00")
    changes = [
        (r"https://(wttr.in|text.npr.org)", world.url),
        (r"\[agents.main\]", f'[owner]\ntimezone = "UTC"\n{REACHES_THE_WORLD}'),
    ]
    await cook(rig, owner, "morning-briefing", changes)
    await has_looked(rig, "briefing")

    rig.clock.set("2027-03-01T07:00:00+00:00")

    await owner.sees("Take an umbrella.")
    assert len(world.hits) == 3 and "web_search" in model.requests[0].tools


async def test_price_watch(rig, model, world, owner):
    model.will(
        Use(("fetch", {"url": f"{world.url}/kettle"})), Use(("notify", {"text": "Buy it now."}))
    )
    world.answers["/kettle"] = '<p id="price">99 euros</p>'
    changes = [("https://shop.example.com", world.url), (r"\[agents.main\]", REACHES_THE_WORLD)]
    await cook(rig, owner, "price-watch", changes)
    await has_looked(rig, "price")

    world.answers["/kettle"] = '<p id="price">75 euros</p> In stock'
    rig.clock.advance(hours=1)

    await owner.sees("Buy it now.")
    assert "75 euros" in model.requests[0].text and "In stock" in model.requests[1].last
