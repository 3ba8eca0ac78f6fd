"""The webhook trigger, and the door that all of HTTP comes through."""

import base64
import hashlib
import hmac
import io
import json
import time
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

import pytest
from slack_sdk.signature import SignatureVerifier
from standardwebhooks import Webhook

from tests.rig import HOOK, OPS, SAY, TOKEN

SECRET = "whsec_" + base64.b64encode(b"a secret of the tests").decode()
BODY = b'{"id": "evt_1", "event_id": "Ev1", "action": "opened"}'
JSON = {"Content-Type": "application/json"}


def mac(secret, data):
    return hmac.new(secret.encode(), data, hashlib.sha256).hexdigest()


def standard(secret, body, age_s):
    at = datetime.now(UTC) - timedelta(seconds=age_s)
    signature = Webhook(secret).sign("msg_1", at, body.decode())
    stamp = str(int(at.timestamp()))
    return {
        "webhook-id": "msg_1",
        "webhook-timestamp": stamp,
        "webhook-signature": f"v1,AAAA {signature}",
    }


def slack(secret, body, age_s):
    stamp = str(int(time.time() - age_s))
    signature = SignatureVerifier(secret).generate_signature(timestamp=stamp, body=body)
    return {"X-Slack-Request-Timestamp": stamp, "X-Slack-Signature": signature}


def stripe(secret, body, age_s):
    stamp = int(time.time() - age_s)
    return {"Stripe-Signature": f"t={stamp},v1=00,v1={mac(secret, b'%d.%b' % (stamp, body))},v0=00"}


def github(secret, body, age_s=0):
    return {"X-Hub-Signature-256": f"sha256={mac(secret, body)}", "X-GitHub-Delivery": "d-1"}


SIGNERS = [
    ("github", github),
    ("stripe", stripe),
    ("slack", slack),
    ("standard", standard),
    ("gitlab", standard),
    ("gitlab", lambda secret, *_: {"X-Gitlab-Token": secret, "Idempotency-Key": "k"}),
    ("bearer", lambda secret, *_: {"Authorization": f"Bearer {secret}", "Idempotency-Key": "k"}),
]


def signed(scheme):
    return HOOK.replace('"none"', f'"{scheme}"\nsecret = "{SECRET}"')


async def post(rig, body, headers, trigger="hook"):
    status, answer = await rig.request("POST", f"/hooks/{trigger}", data=body, headers=headers)
    return status, answer.get("status") or answer.get("error") or answer


@pytest.mark.parametrize(("scheme", "sign"), SIGNERS)
async def test_only_a_rightly_signed_event_runs_and_only_once(rig, scheme, sign):
    await rig.start(signed(scheme))
    wrong = "whsec_" + base64.b64encode(b"another").decode()
    garbled = dict.fromkeys(sign(SECRET, BODY, 0), "t=ü,v1=ü")

    for headers in ({}, sign(wrong, BODY, 0), garbled):
        assert (await post(rig, BODY, JSON | headers))[0] == 401
    if sign in (github, stripe, slack, standard):
        assert (await post(rig, BODY + b" ", JSON | sign(SECRET, BODY, 0)))[0] == 401
    if sign in (stripe, slack, standard):
        assert (await post(rig, BODY, JSON | sign(SECRET, BODY, 400)))[0] == 401

    retry = {"X-Slack-Retry-Num": "1"}  # a retry whose first attempt never came still runs
    assert await post(rig, BODY, JSON | retry | sign(SECRET, BODY, 0)) == (202, "accepted")
    await rig.restart()
    assert await post(rig, BODY, JSON | sign(SECRET, BODY, 5)) == (202, "duplicate")
    assert len(await rig.runs()) == 1


async def test_githubs_ping_starts_nothing_and_its_form_reads_as_json(rig, model):
    when = "when = \"payload.action == 'opened' and headers['X-GitHub-Event'] == 'issues'\""
    await rig.start(signed("github") + when)
    form = urlencode({"payload": BODY}).encode()
    as_form = {"Content-Type": "application/x-www-form-urlencoded", "X-GitHub-Event": "issues"}

    assert await post(rig, BODY, github(SECRET, BODY) | {"X-GitHub-Event": "ping"}) == (
        202,
        "ignored",
    )
    assert await post(rig, form, github(SECRET, form) | as_form) == (202, "accepted")

    assert (await rig.ended())["journal"][1]["events"] == [
        {"about": "issues", "payload": json.loads(BODY)}
    ]


async def test_slacks_challenge_is_echoed(rig):
    await rig.start(signed("slack"))
    body = b'{"type": "url_verification", "challenge": "abc"}'

    assert await post(rig, body, JSON | slack(SECRET, body, 0)) == (200, {"challenge": "abc"})
    assert not await rig.runs()


@pytest.mark.parametrize(
    ("content_type", "body", "payload"),
    [
        ("application/json", b'\xef\xbb\xbf{"a": "\xc3\xbc"}\r\n', {"a": "ü"}),
        ("application/vnd.api+json", b"[1]", [1]),
        ("application/json", b"", ""),
        ("application/x-www-form-urlencoded", b'{"a": 1}', {"a": 1}),
        ("application/x-www-form-urlencoded", b"a=1+2&b=x&b=%C3%BC", {"a": "1 2", "b": ["x", "ü"]}),
        ("application/x-www-form-urlencoded", b"the disk is at x=99", "the disk is at x=99"),
        ("text/plain; charset=iso-8859-1", b"K\xf6ln", "Köln"),
        ("text/plain", b"[alert] {{ 7 * 7 }}", "[alert] {{ 7 * 7 }}"),
        (
            "multipart/form-data; boundary=B",
            b'--B\r\nContent-Disposition: form-data; name="a"\r\n\r\n\xc3\xbc\r\n--B--\r\n',
            {"a": "ü"},
        ),
    ],
)
async def test_json_forms_and_text_are_read_as_sent(rig, content_type, body, payload):
    await rig.start(SAY.replace("payload.text", "payload"))

    assert await post(rig, body, {"Content-Type": content_type}, "say") == (202, "accepted")

    run = await rig.ended()
    assert run["journal"][1]["events"][0]["payload"] == payload
    assert run["result"] == payload or not isinstance(payload, str) or not payload


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b'{"a": 1,}', 400, "line 1 column 9"),
        (b"[" * 100_000, 400, "nested more than 200 levels"),
        (b'{"a": NaN}', 400, "not valid JSON"),
        (b'{"a": [1e999]}', 400, "not valid JSON"),
        (b" " * (25 * 2**20 + 1), 413, "over 25 MB"),
    ],
    ids=["comma", "deep", "nan", "infinite", "large"],
)
async def test_a_bad_body_is_refused_with_its_cause(rig, body, status, cause):
    await rig.start(HOOK)

    refused, why = await post(rig, io.BytesIO(body), JSON)

    assert refused == status and cause in why
    assert not await rig.runs() and await rig.hook() == "accepted"


async def test_the_deepest_and_largest_bodies_that_are_allowed_run(rig, model):
    await rig.start(HOOK)

    await post(rig, b"[" * 199 + b'"%b"' % (b"x" * 30_000) + b"]" * 199, JSON)
    await post(
        rig,
        io.BytesIO(json.dumps([{"n": n, "text": "word " * 20} for n in range(190_000)]).encode()),
        JSON,
    )

    await rig.count("done", 2)
    assert all(len(seen.text) < 21_000 for seen in model.requests)


async def test_an_event_that_does_not_fit_its_condition_is_kept_and_reported_once(rig):
    await rig.start(OPS, HOOK + 'when = "payload.level > 3"')

    statuses = [await rig.hook({"level": level}) for level in ("high", "higher", 2, 4)]

    assert statuses == ["ignored", "ignored", "ignored", "accepted"]
    await rig.settled()
    (alert,) = rig.world.texts("alert")
    setbacks = (await rig.api("GET", "status"))["setbacks"]
    assert "payload.level > 3" in alert and setbacks[0]["payload"] == '{"level":"higher"}'


async def test_the_api_needs_its_token_and_every_error_is_json(rig):
    await rig.start('[triggers.tick]\ntype = "cron"\nevery = "1d"\nmessage = "Tick."')
    good = {"Authorization": f"Bearer {TOKEN}"}

    for method, path, headers, body, status in [
        ("GET", "/api/runs", {}, None, 401),
        ("GET", "/api/runs", {"Authorization": "Bearer ü"}, None, 401),
        ("GET", "/%61pi/runs", {}, None, 401),
        ("GET", "/api/runs?limit=many", good, None, 400),
        ("GET", "/api/runs?status=asleep", good, None, 400),
        ("GET", "/api/runs/none", good, None, 404),
        ("POST", "/api/runs/none/stop", good, None, 404),
        ("POST", "/api/messages", good, "text=hello", 400),
        ("POST", "/api/messages", good, '{"text": " "}', 400),
        ("POST", "/api/messages", good, '{"text": "Hi", "agent": "mian"}', 400),
        ("POST", "/hooks/none", {}, None, 404),
        ("POST", "/hooks/tick", {}, None, 404),
        ("POST", "/channels/none", {}, None, 404),
        ("GET", "/hooks/tick", {}, None, 405),
    ]:
        got, answer = await rig.request(method, path, headers=headers, data=body)
        assert (got, list(answer)) == (status, ["error"]), path

    assert await rig.request("GET", "/healthz") == (200, {"status": "ok"})


async def test_runs_are_listed_newest_first_and_filtered(rig):
    await rig.start(HOOK, SAY)
    await rig.hook()
    await rig.say("One.")
    await rig.say("Two.")
    await rig.count("done", 3)

    assert [run["trigger"] for run in await rig.runs()] == ["say", "say", "hook"]
    (newest,) = await rig.api("GET", "runs?status=done&trigger=say&limit=1")
    assert newest["result"] == "Two." and datetime.fromisoformat(newest["created_at"]).tzinfo


async def test_a_forms_file_is_saved_whatever_the_agent_has_left_in_its_way(rig, model):
    await rig.start(HOOK)
    (rig.home.workspace / "received").write_text("A file, where the folder should be.")

    assert await post(rig, {"scan": io.BytesIO(b"A scan.")}, {}) == (202, "accepted")

    await rig.ended()
    (saved,) = rig.home.workspace.glob("received/*/scan")
    assert saved.read_bytes() == b"A scan." and saved.parent.name in model.requests[0].text
