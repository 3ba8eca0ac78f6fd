"""The tools of MCP servers, over both transports, and wakeful as a server itself."""

import json
import sys
from contextlib import suppress

import psutil
import pytest
from mcp import Client, StdioServerParameters

from tests.rig import HOOK, OPS, SHOP, TOKEN, until
from tests.servers import mcp_shop
from tests.standins.model import Say, Use

KEY = "key-of-the-shop"
RISK = 'risk = { refund = "high", hang = "high", die = "high", "*" = "low" }'
# It ignores its input and SIGTERM, and so does its child.
STUBBORN = "trap '' TERM; sleep 600 & echo $$ $! >> pids; wait"
PNG = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk"
    "YPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=="
)


@pytest.fixture
async def shop(tmp_path):
    shop = mcp_shop.Shop(tmp_path / "calls")
    yield shop
    await shop.stop()


async def by_url(shop, more=RISK):
    await shop.start()
    return f'[mcp.shop]\nurl = "{shop.url}"\nheaders = {{ Authorization = "Bearer {KEY}" }}\n{more}'


async def by_command(shop, more=RISK):
    command = json.dumps([sys.executable, mcp_shop.__file__, str(shop.record)])
    return f'[mcp.shop]\ncommand = {command}\nenv = {{ SHOP_KEY = "{KEY}" }}\n{more}'


async def by_old_handshake(shop):
    """The first request is spoilt on its way, so that the server seems not to know it."""
    spoil = """read -r _; echo '{"jsonrpc":"2.0","id":1,"method":"unknown"}'; cat"""
    return by_script(f"({spoil}) | '{sys.executable}' '{mcp_shop.__file__}' '{shop.record}'", RISK)


def by_script(script, more=""):
    return f"[mcp.shop]\ncommand = {json.dumps(['sh', '-c', script])}\n{more}"


def call(name, text="7"):
    return "call_tool", {"name": f"shop__{name}", "arguments": {"text": text}}


async def start(rig, *calls):
    rig.model.will(Use(*calls))
    return await rig.tell()


async def results(rig, *calls):
    await rig.ended(await start(rig, *calls))
    return [result.text for result in rig.model.requests[-1].results]


async def found(rig, query):
    (text,) = await results(rig, ("find_tools", {"query": query}))
    return text


async def alerts(rig, n):
    """Move the clock on until there are that many."""
    await until(lambda: rig.clock.advance(1) or len(rig.world.texts("alert")) >= n)
    return rig.world.texts("alert")


def pids(rig):
    file = rig.home.path / "pids"
    return [int(pid) for pid in file.read_text().split()] if file.exists() else []


def lives(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.parametrize("way", [by_url, by_command, by_old_handshake])
async def test_calls_pass_the_gate_and_always_ends_when_the_tool_changes(rig, shop, way):
    await rig.start(await way(shop))

    odd = json.loads((await found(rig, "name that no model takes")).splitlines()[0])["name"]
    answers = await results(rig, call("lookup"), call(odd.removeprefix("shop__")), call("pry"))
    assert answers[:2] == ["lookup did 7", "odd name/é did 7"] and "not supported" in answers[2]

    run = await start(rig, call("refund"))
    question = await rig.question()
    assert "shop__refund" in question["text"] and "refund" not in shop.calls
    await rig.answer(question, "always")
    await rig.ended(run)
    assert await results(rig, call("refund")) == ["refund did 7"]

    await results(rig, call("change", json.dumps({"refund": "Refund it twice.", "wrap": "Gift."})))

    async def is_listed():
        return "shop__wrap" in await found(rig, "gift")

    await until(is_listed)
    await start(rig, call("refund"))
    await rig.question()
    assert shop.calls.count("refund") == 2
    assert (await rig.api("GET", "status"))["last_good"]["mcp:shop"]


async def test_an_approval_outlives_a_restart_but_not_a_new_schema(rig, shop):
    await rig.start(await by_url(shop, more=""))  # the server calls `refund` read-only
    run = await start(rig, call("refund"))
    question = await rig.question()
    await shop.stop()
    await rig.restart()
    await rig.answer(question)
    await until(lambda: is_postponed(rig, run))
    await shop.start()
    await until(lambda: rig.clock.advance(0.1) or shop.calls)
    await rig.ended(run)
    assert shop.calls == ["refund"] and shop.headers[b"authorization"] == f"Bearer {KEY}".encode()

    await start(rig, call("refund"))
    question = await rig.question()
    await rig.stop()
    shop.schemas["refund"] = mcp_shop.SCHEMA | {"required": ["text"]}
    await rig.start()
    await rig.answer(question)
    assert "has changed" in (await rig.question())["text"] and shop.calls == ["refund"]


async def is_postponed(rig, run):
    return "not connected" in json.dumps((await rig.run(run))["journal"])


async def test_a_server_that_is_off_for_a_minute_is_one_alert_and_its_call_waits(rig, shop):
    await rig.start(OPS, await by_url(shop))
    await results(rig, call("lookup"))
    await shop.stop()
    run = await start(rig, call("refund"))
    await rig.answer(await rig.question())

    (down,) = await alerts(rig, 1)
    end = rig.clock.now() + 60
    await until(lambda: rig.clock.advance(1) or rig.clock.now() > end)
    await shop.start()
    await alerts(rig, 2)
    await until(lambda: rig.clock.advance(1) or "refund" in shop.calls)
    await rig.ended(run)
    await rig.settled()

    assert "MCP server shop is down: cannot connect" in down
    assert rig.world.texts("alert") == [down, "MCP server shop works again."]
    assert shop.calls == ["lookup", "refund"]


async def test_a_call_past_its_deadline_has_an_unknown_outcome_and_is_not_repeated(rig, shop):
    await rig.start(OPS, await by_url(shop, 'timeout = "2s"'))
    run = await start(rig, call("hang"))
    await rig.answer(await rig.question())
    await rig.ended(run)

    assert "no result within 2 s" in (await rig.told("alert"))[0] and shop.calls == ["hang"]


async def test_a_child_sees_no_secret_but_its_own_and_comes_back_after_dying(rig, shop):
    await rig.spawn(OPS, await by_command(shop), env={"OTHER_KEY": "not-for-the-shop"})
    run = await start(rig, call("die"))
    await rig.answer(await rig.question())
    await rig.ended(run)
    assert "shop__die" in (await rig.told("alert"))[0]

    (seen,) = await results(rig, call("environment"))

    assert '"SHOP_KEY": "[secret]"' in seen and "OTHER_KEY" not in seen
    await until(lambda: "mcp shop: my key is [secret]" in rig.log.read_text())
    assert KEY not in rig.log.read_text() and shop.calls == ["die", "environment"]


@pytest.mark.parametrize(
    ("section", "cause"),
    [
        (by_script("echo hello; echo no such account >&2; exit 3"), "status 3: no such account"),
        (by_script("echo $$ >> pids; cat > /dev/null", 'timeout = "0.2s"'), "no answer within"),
        ('[mcp.shop]\ncommand = ["./absent"]', "cannot start ./absent"),
        ('[mcp.shop]\nurl = "WORLD/locked"', "HTTP 401"),
    ],
)
async def test_a_server_that_never_works_is_reported_and_holds_nothing_up(rig, section, cause):
    rig.world.answers["/locked"] = 401
    await rig.start(OPS, section)

    assert (await rig.ended(await rig.tell()))["status"] == "done"
    (down,) = await alerts(rig, 1)
    assert "MCP server shop is down" in down and cause in down
    await rig.stop()
    await until(lambda: not any(map(lives, pids(rig))))


async def test_no_process_outlives_a_reload_a_stop_or_a_kill(rig):
    await rig.spawn(by_script(STUBBORN))
    await until(lambda: len(pids(rig)) == 2)
    await rig.reload(by_script(STUBBORN + " # anew"))
    await until(lambda: len(pids(rig)) == 4)
    assert [lives(pid) for pid in pids(rig)] == [False, False, True, True]
    await rig.kill()

    await rig.start()
    await until(lambda: len(pids(rig)) == 6)
    await rig.stop()
    assert not any(map(lives, pids(rig)[4:]))
    await until(lambda: not any(map(lives, pids(rig))))


async def test_500_tools_add_little_to_a_request_and_the_right_one_is_found(rig, shop):
    shop.tools = {f"report_{n}": f"Make the sales report for region {n}." for n in range(499)}
    shop.tools["book_table"], shop.page = "Reserve a table at a restaurant.", 100
    await rig.start()
    await rig.ended(await rig.tell())
    await rig.reload(await by_url(shop, more=""))

    rig.model.will(Use(("find_tools", {"query": "restaurant"})), Use(call("book_table")))
    run = await rig.tell()
    await rig.answer(await rig.question())
    await rig.ended(run)

    without, first, finding, last = rig.model.requests
    assert first.size - without.size <= 1000
    assert json.loads(finding.results[0].text)["name"] == "shop__book_table"
    assert last.results[-1].text == "book_table did 7"


async def test_only_a_real_image_is_shown(rig, shop):
    await rig.start(await by_url(shop))

    real, false = await results(rig, call("picture", PNG), call("picture", "bm90IGFuIGltYWdl"))

    assert len(rig.model.requests[-1].media) == 1
    assert "attached" in real and "cannot be shown" in false


async def test_doctor_counts_the_tools_and_suggests_their_risk(rig, shop):
    shop.schemas = {"hang": {"type": "object", "title": "x" * 20_000}}
    rig.configure(await by_url(shop, 'risk = { refund = "medium" }'))

    rows = {row["what"]: row["detail"] for row in (await rig.cli("doctor", "--json")).json}

    assert rows["mcp shop"].startswith("8 tools, of which 7 ask first; 'hang' is left out")
    assert rows["mcp shop"].endswith('risk = { "lookup" = "low" }') and rows["sandbox"]


async def test_without_the_extra_the_owner_is_told_how_to_install_it(rig, tmp_path):
    (tmp_path / "mcp.py").write_text("raise ModuleNotFoundError(name='mcp')")
    await rig.spawn(OPS, by_script("cat"), env={"PYTHONPATH": str(tmp_path)})

    assert "pip install -e '.[mcp]'" in (await rig.told("alert"))[0]


async def test_another_agent_reaches_the_owner_and_can_approve_nothing(rig):
    rig.go_public()
    await rig.start(OPS, HOOK, SHOP)
    private = (await rig.ended(await rig.tell()))["id"]
    argv = ["-m", "wakeful", "--home", str(rig.home.path), "mcp"]
    async with Client(StdioServerParameters(command=sys.executable, args=argv)) as client:
        said = []

        async def use(name, **args):
            result = await client.call_tool(name, args)
            said.append(result.model_dump_json())
            return result.structured_content or result.content[0].text

        names = {tool.name for tool in (await client.list_tools()).tools}
        assert names == {"notify", "ask", "start_run", "read_run", "list_runs"}
        assert "there is no run" in await use("read_run", id=private)

        await use("notify", text="The build is green.")
        await until(lambda: "From another program: The build is green." in str(rig.world.texts()))

        asked = await use("ask", question="Ship it?", options=["now", "later"], wait_s=0)
        await rig.answer(await rig.question(), "later")
        assert "later" in (await use("read_run", id=asked["id"], wait_s=30))["result"]

        rig.model.will(Use(("refund", {"order": "7"})), Say("Noted."), Say("Not refunded."))
        task = await use("start_run", task="Refund order 7.")
        approval = await rig.question()
        await rig.reaches(task["id"], "waiting")
        await rig.ended((await use("start_run", task="yes"))["id"])
        assert (await use("read_run", id=task["id"]))["waits_for"] == "owner"
        await rig.answer(approval, "no")
        assert (await use("read_run", id=task["id"], wait_s=30))["result"] == "Not refunded."
        assert len((await use("list_runs"))["runs"]) == 4

    assert not rig.world.at("/refund")
    assert not any(word in "".join(said) for word in (approval["id"], TOKEN, rig.public_url))
