"""Workflows that the owner writes."""

import asyncio
import json
from pathlib import Path

import pytest

from tests.rig import OPS, SHOP, never, until
from tests.standins.model import Hang, Say, Use

FLOW = '[triggers.hook]\ntype = "webhook"\nsignature = "none"\nworkflow = "job"\n'
ALLOW = '[[rules]]\ntool = "refund"\nthen = "allow"'
ECHO = '[tools.echo]\ndescription = "Echo."\nurl = "WORLD/echo"\nrisk = "low"'
LOOKUP = 'id = "order", tool = "lookup", args = { order = "{{ payload.order }}" }'
REFUND = 'tool = "refund", args = { order = "{{ payload.order }}" }'
RECIPE = Path(__file__).parents[1] / "config/recipes/refunds.toml"


def job(*steps, more=""):
    return f"[workflows.job]\n{more}\nsteps = [{', '.join(f'{{ {step} }}' for step in steps)}]\n"


def orders(world, path="/refund"):
    return [hit.json["order"] for hit in world.at(path)]


async def top(rig, trigger="hook"):
    """The newest run that is no child, once it has ended."""
    runs = await rig.api("GET", f"runs?trigger={trigger}")
    return await rig.ended(next(run["id"] for run in runs if not run["parent"]))


async def test_results_flow_from_step_to_step_with_their_types_and_no_model(rig, model, world):
    world.answers["/lookup"] = (
        '{"total": 12.5, "lines": [{"sku": "a"}, {"sku": "b"}, {"sku": "c"}]}'
    )
    args = (
        'total = "{{ steps.order.total }}", text = "{{ item.sku }}: {{ payload.note }}",'
        'deep = { list = ["{{ payload.items }}", 1] }, kind = "{{ headers.Kind|default(0) }}"'
    )
    loop = 'id = "all", tool = "echo", for_each = "steps.order.lines", when = "item.sku != \'b\'"'
    steps = job(LOOKUP, f"{loop}, args = {{ {args} }}", more='result = "{{ steps.all|length }}."')
    await rig.start(OPS, FLOW, SHOP, ECHO, steps)

    await rig.hook({"order": "7", "note": "{{ 6 * 7 }}", "items": [True]})

    assert await rig.told("report") == ["2."] and not model.requests
    deep = {"total": 12.5, "deep": {"list": [[True], 1]}, "kind": 0}
    assert [hit.json for hit in world.at("/echo")] == [
        {"text": f"{sku}: {{{{ 6 * 7 }}}}", **deep} for sku in "ac"
    ]


@pytest.mark.parametrize(
    ("ok", "answer", "refunds"), [(True, None, ["7"]), (False, "yes", ["7"]), (False, "no", [])]
)
async def test_a_model_step_and_a_question_decide(rig, model, world, ok, answer, refunds):
    model.will(Say("Perhaps."), Say(json.dumps({"ok": ok})))
    steps = job(
        'id = "verdict", prompt = "Does the policy allow it?", output = { ok = "boolean" }',
        'id = "overrule", when = "not steps.verdict.ok", ask = "Refund {{ payload.order }}?"',
        f'{REFUND}, when = "steps.verdict.ok or steps.overrule.yes"',
    )
    await rig.start(OPS, FLOW, SHOP, ALLOW, steps, '[agents.main]\ninstructions = "Our policy."')

    await rig.hook({"order": "7", "reason": "it broke"})
    if answer:
        question = await rig.question()
        assert question["text"] == "Refund 7?"
        await rig.restart()
        await rig.answer(question, answer)

    run = await top(rig)
    assert run["status"] == "done" and run["usd"] > 0 and orders(world) == refunds
    asked = model.requests[0]
    assert "it broke" in asked.text and "Our policy." in asked.system and not asked.tools


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (
            f'{LOOKUP}, expect = "result.paid"',
            "step 1 (order): it expects `result.paid`, and got ok",
        ),
        (f'{LOOKUP}, require = "payload.signed"', "it requires `payload.signed`"),
        ('tool = "lookup", args = { order = "{{ payload.odrer }}" }', "a key that is not there"),
        (
            'tool = "lookup", args = { order = "no {{ payload.values }}" }',
            "a key that is not there",
        ),
        ('tool = "lookup", args = { order = 7 }', "Mend the arguments"),
        (f'{LOOKUP}, for_each = "payload.order"', "`payload.order` is not a list"),
        (f'{LOOKUP}, for_each = "range(1001)"', "a loop takes 1,000"),
    ],
)
async def test_a_step_that_goes_wrong_ends_it_and_says_why(rig, world, step, cause):
    await rig.start(OPS, FLOW, SHOP, ALLOW, job(step, REFUND))

    await rig.hook({"order": "7"})

    assert cause in (await rig.told("alert"))[0] and not orders(world)


async def test_a_retry_makes_the_failed_step_again_and_no_earlier_one(rig, world):
    world.answers["/lookup"] = 404
    await rig.start(OPS, FLOW, SHOP, ALLOW, job(REFUND, LOOKUP))
    await rig.hook({"order": "7"})
    run = await top(rig)
    del world.answers["/lookup"]

    await rig.api("POST", f"runs/{run['id']}/retry")

    assert (await rig.reaches(run["id"], "done")) and run["status"] == "failed"
    assert orders(world) == ["7"] and orders(world, "/lookup") == ["7", "7"]


async def test_a_step_may_fail_and_a_declined_call_stops_the_rest(rig, world):
    world.answers["/lookup"] = 404
    steps = job(f"{LOOKUP}, may_fail = true", f'{REFUND}, when = "steps.order.error"', LOOKUP[14:])
    await rig.start(OPS, FLOW, SHOP, steps)
    await rig.hook({"order": "7"})

    await rig.answer(await rig.question(), "no")

    assert (await top(rig))["status"] == "stopped"
    assert not orders(world) and len(world.at("/lookup")) == 1


@pytest.mark.parametrize("is_stopped", [False, True])
async def test_an_agents_step_that_is_made_again_asks_before_it_repeats_a_change(
    rig, model, world, is_stopped
):
    refund = Use(("refund", {"order": "7"}))
    model.will(refund, Hang() if is_stopped else Say("No.", stop="refusal"), refund)
    await rig.start(OPS, FLOW, SHOP, ALLOW, job('prompt = "Refund.", agent = "main"'))
    await rig.hook()
    await until(lambda: len(model.requests) == 2)
    id = (await rig.runs())[-1]["id"]
    if is_stopped:
        await rig.api("POST", f"runs/{id}/stop")
    await rig.ended(id)

    await rig.api("POST", f"runs/{id}/retry")

    assert "already have taken effect" in (await rig.question())["text"] and orders(world) == ["7"]
    assert "Made: `refund" in model.requests[-1].text


async def test_an_agents_step_keeps_that_agents_guards(rig, model):
    clerk = '[agents.clerk]\nguards = { deny = ["evil"] }'
    await rig.start(OPS, FLOW, clerk, job('prompt = "Read.", agent = "clerk"'))

    await rig.hook({"text": "evil"})

    assert "A guard refused" in (await top(rig))["result"] and not model.requests


async def test_an_approval_that_expires_is_told_of_and_can_be_asked_again(rig, world):
    await rig.start(
        OPS, FLOW, SHOP, job(f'{LOOKUP}, for_each = "payload.no", when = "false"', REFUND)
    )
    await rig.hook({"order": "7"})
    await rig.told("question")
    await rig.settled()
    rig.clock.advance(days=2)
    assert "did not answer in time" in (await rig.told("alert"))[0]

    await rig.api("POST", f"runs/{(await top(rig))['id']}/retry")
    await rig.answer(await rig.question())

    await until(lambda: orders(world) == ["7"])


async def test_at_its_cap_a_workflow_asks_and_goes_on(rig, model):
    model.script = lambda seen: Say("Fine.", output_tokens=3000)
    steps = job('prompt = "Think.", for_each = "range(5)"')
    await rig.start(OPS, FLOW, steps, "[agents.main]\nmax_usd = 0.1")
    await rig.hook()

    question = await rig.question()
    await rig.answer(question)

    assert "could pass $0.10" in question["text"]
    assert (await top(rig))["status"] == "done" and len(model.requests) == 5


async def test_a_long_result_is_read_whole(rig, world):
    world.answers["/lookup"] = json.dumps([{"n": n, "text": "x" * 100} for n in range(3000)])
    await rig.start(OPS, FLOW, SHOP, job(LOOKUP, more='result = "{{ steps.order[1500].n }}"'))

    await rig.hook({"order": "7"})

    assert await rig.told("report") == ["1500"]


async def test_an_edit_changes_no_run_that_has_begun(rig, world):
    await rig.start(OPS, FLOW, SHOP, job('ask = "Go?"', LOOKUP))
    await rig.hook({"order": "7"})
    question = await rig.question()

    await rig.reload(OPS, FLOW, SHOP, ALLOW, job(REFUND, REFUND))
    await rig.answer(question)

    await top(rig)
    assert orders(world, "/lookup") == ["7"] and not orders(world)


async def test_each_event_gets_its_own_run_and_a_thread_holds_up_only_itself(rig, world):
    trigger = FLOW + 'thread = "payload.who"\nmax_runs_per_hour = 2'
    await rig.start(OPS, trigger, SHOP, job('ask = "Go?", when = "payload.ask"', LOOKUP))
    await rig.hook({"who": "a", "order": "1", "ask": True})
    for who, order in ("a2", "b3", "a4"):
        await rig.hook({"who": who, "order": order})
    await until(lambda: orders(world, "/lookup") == ["3"])

    await rig.answer(await rig.question())
    await rig.count("done", 2)
    rig.clock.advance(hours=2)

    await rig.count("done", 4)
    assert orders(world, "/lookup") == ["3", "1", "2", "4"]


async def test_an_agent_calls_one_and_a_step_is_a_whole_agent(rig, model, world):
    def script(seen):
        if "the clerk" in seen.system:
            return Say("It is paid.") if seen.step else Use(("lookup", {"order": "7"}))
        return Say(seen.last.splitlines()[0]) if seen.step else Use(("job", {"order": "7"}))

    model.script = script
    steps = job('prompt = "Check {{ payload.order }}.", agent = "clerk"', more='description = "X."')
    agents = '[agents.main]\ntools = ["job"]\n[agents.clerk]\ninstructions = "You are the clerk."'
    await rig.start(OPS, SHOP, steps, agents)

    run = await rig.ended(await rig.tell())

    assert run["result"] == "It is paid." and orders(world, "/lookup") == ["7"]
    assert "Check 7." in model.requests[1].text


async def test_an_agents_arguments_cannot_pass_for_the_event_in_a_rule(rig, model, world):
    model.will(Use(("job", {"order": "7", "signed": True})))
    await rig.start(OPS, SHOP, job(REFUND), ALLOW + '\nwhen = "payload.signed"')

    await rig.tell()

    assert (await rig.question())["tool"] == "refund" and not orders(world)


async def test_one_that_calls_itself_comes_to_an_end(rig):
    await rig.start(OPS, FLOW, job('tool = "job"'))

    await rig.hook()

    assert "nest at most 4 deep" in (await rig.told("alert"))[0]


async def test_it_fetches_unasked_from_a_host_that_the_owner_wrote_and_no_other(rig, world):
    steps = job(
        'tool = "fetch", args = { url = "WORLD/orders/{{ payload.order }}" }',
        'tool = "fetch", args = { url = "{{ payload.site }}{{ payload.rest }}" }',
    )
    await rig.start(OPS, FLOW, steps, '[agents.main]\nprivate_hosts = ["127.0.0.1"]')

    await rig.hook({"order": "7", "site": "http://", "rest": f"{world.url[7:]}/other"})

    assert (await rig.question())["args"]["url"].endswith("/other") and world.at("/orders/7")


@pytest.mark.parametrize("start", ["", "\ufeff[workflows.job]\r\n"])
async def test_a_workflow_may_have_a_file_of_its_own(rig, world, start):
    rig.home.workflows.mkdir()
    (rig.home.workflows / "job.toml").write_bytes(f"{start}steps = [{{ {LOOKUP} }}]".encode())
    await rig.start(OPS, FLOW, SHOP)

    await rig.hook({"order": "7"})

    assert await rig.told("report") == ["Workflow job is done. It called lookup."]
    (listed,) = (await rig.cli("workflows", "--json")).json
    assert (listed["name"], listed["uses"], listed["triggers"]) == ("job", 1, ["hook"])


async def test_check_finds_what_refers_to_nothing(rig):
    rig.home.env.write_text("SHOP_KEY=0123456789")
    rig.home.workflows.mkdir()
    (rig.home.workflows / "other.toml").write_text('\nsteps = [{ tool = "refnud" }]')
    steps = job(
        'tool = "lookup", when = "steps.order.paid"',
        LOOKUP,
        'prompt = "{{ steps.odrer }}", agent = "clerk"',
        'tool = "lookup", args = { order = "${SHOP_KEY}" }',
    )
    rig.configure(FLOW.replace('"job"', '"jbo"'), SHOP, steps)

    printed = await rig.cli("check")

    assert printed.status == 2 and "0123456789" not in printed.err
    for fault in (
        "there is no workflow 'jbo'; did you mean 'job'?",
        "steps.1.when: there is no step 'order' before this one",
        "steps.3.prompt: there is no step 'odrer'; did you mean 'order'?",
        "there is no agent 'clerk'",
        "put the secret in a tool's headers",
        "other.toml:2: steps.1.tool: there is no tool 'refnud'; did you mean 'refund'?",
    ):
        assert fault in printed.err


async def test_the_refund_recipe(rig, other_model, world):
    refunds, hangs = {}, asyncio.Event()

    async def shop(hit):
        is_new = hit.headers["Idempotency-Key"] not in refunds
        refunds.setdefault(hit.headers["Idempotency-Key"], hit.json["order"])
        if is_new and hit.json["order"] == "small-2":
            hangs.set()
            await never()
        return "ok"

    def order(hit):
        return json.dumps({"status": "paid", "total": 5 if "small" in hit.url else 90})

    async def ask_for(name):
        headers = {"Authorization": "Bearer shop-secret"}
        await rig.request("POST", "/hooks/refund-requests", json={"order": name}, headers=headers)

    other_model.script = lambda seen: Say(json.dumps({"ok": "late" not in seen.text, "why": "So."}))
    world.answers |= {"/refunds": shop, "/order": order}
    rig.home.env.write_text("SHOP_KEY=shop-key\nSHOP_HOOK_SECRET=shop-secret")
    recipe = RECIPE.read_text().replace("https://shop.example.org", "WORLD")
    recipe = recipe.replace("max_per_day = 10", "max_per_day = 2")
    await rig.spawn(OPS, recipe[recipe.index("[triggers") :], model=other_model)

    await ask_for("small-1")
    await rig.told("report")
    await ask_for("small-2")
    await hangs.wait()
    await rig.kill()
    await rig.spawn()
    await until(lambda: any("small-2" in text for text in world.texts("report")))
    assert [*refunds.values()] == ["small-1", "small-2"] and not world.messages("question")

    for n, name in enumerate(["small-3", "large", "small-late"], 1):
        await ask_for(name)
        await rig.questions(n)
    over_the_count, over_the_sum, against_policy = await rig.questions(3)
    assert "only 2 a day" in over_the_count["text"] and over_the_sum["args"]["amount"] == 90
    assert against_policy["kind"] == "question"
    await rig.answer(over_the_sum)
    await until(lambda: [*refunds.values()] == ["small-1", "small-2", "large"])
