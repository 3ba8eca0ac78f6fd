"""What an operator looks at: costs, metrics, logs and traces."""

import json

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from tests.rig import HOOK, OPS, SAY, SHOP, TOKEN, until
from tests.standins.model import Fail, Hang, Say, Use
from tests.test_children import by_task, delegate
from tests.test_projects import begin, worker

TRACES = '[telemetry]\notlp_url = "WORLD"\nheaders = { X-Api-Key = "key-of-the-collector" }'


async def test_cost_by_day_trigger_and_model_adds_up(rig, model):
    model.will(Use(("lookup", {})), Say("Found."), Say("Hello."), Hang())
    other = '[agents.other]\nmodel = "small"\n[models.small]\nprovider = "anthropic"\n'
    other += f'model = "small"\napi_key = "{model.key}"\nbase_url = "{model.url}"\n'
    await rig.start(HOOK, SHOP, other + "price = { input = 0.1, output = 0.5 }")
    await rig.hook()
    first = await rig.ended()
    rig.clock.advance(days=1)
    second = await rig.ended(await rig.tell(agent="other"))
    await rig.tell()
    await until(lambda: len(model.requests) == 4)

    async def cost(*options):
        return (await rig.cli("cost", "--json", *options)).json

    today, yesterday = await cost()
    used = {k: sum(seen.usage[k] for seen in model.requests[:2]) for k in model.requests[0].usage}
    assert yesterday.items() >= used.items() and yesterday["usd"] == pytest.approx(first["usd"])
    prompt = used["input"] + used["cache_read"] + used["cache_write"]
    assert yesterday["cache_hit_rate"] == used["cache_read"] / prompt > 0
    small, under_way = await cost("--by", "model", "--days", "1")
    assert (small["model"], small["usd"], under_way["model"]) == ("small", second["usd"], None)
    assert small["usd"] + under_way["usd"] == pytest.approx(today["usd"])
    names = [line.split()[0] for line in (await rig.cli("cost")).out.splitlines()[3:] if line]
    assert names == ["TRIGGER", "hook", "chat", "(other)", "MODEL", "main", "small", "(other)"]
    await rig.api("POST", f"runs/{(await rig.runs())[0]['id']}/stop")


async def scrape(rig):
    headers = {"Authorization": f"Bearer {TOKEN}"}
    async with rig.http.get(f"{rig.url}/metrics", headers=headers) as response:
        families = text_string_to_metric_families(await response.text())
    return {
        " ".join([sample.name.removeprefix("wakeful_"), *sample.labels.values()]): sample.value
        for family in families
        for sample in family.samples
    }


async def test_metrics_count_each_thing_once_and_show_an_outage(rig, model):
    model.will(Use(("lookup", {}), ("made_up", {})), Use(("refund", {"order": "A-1"})))
    await rig.start(OPS, HOOK, SHOP)
    await rig.hook()
    question = await rig.question()
    waiting = {"runs waiting": 1, "questions_open": 1, "up model main": 1}
    assert (await scrape(rig)).items() >= waiting.items()
    await rig.answer(question)
    run = await rig.ended()
    model.script = lambda seen: Fail(401)
    await rig.tell()
    await rig.told("alert")

    found = await scrape(rig)
    expected = {
        "runs_ended_total done hook": 1,
        "model_calls_total main hook": 3,
        "model_call_seconds_count": 3,
        "tool_calls_total lookup": 1,
        "tool_results_total ok": 2,
        "up model main": 0,
        "up channel ops": 1,
        "daily_cap_usd": 5,
    }
    assert {name: found.get(name) for name in expected} == expected
    assert found["usd_total main hook"] == pytest.approx(run["usd"]) == found["spent_today_usd"]
    assert "made_up" not in str(found)


async def test_json_logs_carry_run_ids_and_no_secret_and_follow_a_reload(rig):
    await rig.spawn(SAY, '[telemetry]\nlog_format = "json"')
    await rig.say(f'One\n{{"level": "forged"}} {TOKEN}')
    id = (await rig.ended())["id"]
    await until(lambda: f"run {id} done" in rig.log.read_text())

    lines = [json.loads(line) for line in rig.log.read_text().splitlines()]
    report, end = [line for line in lines if line["run"] == id]
    assert (lines[0]["run"], end["level"]) == (None, "info")
    assert report["message"].endswith('One\n{"level": "forged"} [secret]')
    await rig.reload(SAY)
    assert rig.log.read_text().endswith(" reloaded\n")


async def test_projects_share_one_label(rig, model):
    model.script = worker("a")
    await rig.start()
    await begin(rig)
    await rig.count("done", 3)
    found = await scrape(rig)
    assert found["runs_ended_total done project"] == 2 and "project:" not in str(found)


async def test_a_log_that_does_not_go_to_journald_has_times(rig):
    await rig.spawn(SAY, env={"JOURNAL_STREAM": "8:12345"})
    await until(lambda: "ready on" in rig.log.read_text())
    assert all(line[:4].isdigit() for line in rig.log.read_text().splitlines())


def spans(world):
    taken = [hit for hit in world.at("/v1/traces") if hit.status == 200]
    assert all(hit.headers["Content-Type"] == "application/x-protobuf" for hit in taken)
    return [
        span
        for hit in taken
        for resource in ExportTraceServiceRequest.FromString(hit.body).resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
    ]


def attributes(span):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in span.attributes}


def traced(world):
    roots = (span for span in spans(world) if span.name.startswith("invoke_agent"))
    return [attributes(span)["wakeful.run"] for span in roots]


async def test_a_run_and_its_child_are_one_trace_that_holds_nobodys_words(rig, model, world):
    calls = Use(("refund", {"order": "private"}), ("private_tool", {}))
    model.script = by_task(
        parent=[calls, Use(delegate("child private")), Say("private")],
        child=[Fail(400, message="private")],
        early=[Say("Hi.")],
    )
    world.answers["/refund"] = "private"
    await rig.start(SHOP)
    await rig.ended(await rig.tell("early"))
    await rig.reload(SHOP, TRACES)
    id = await rig.tell("parent private", thread="private")
    await rig.answer(await rig.question())
    await until(lambda: id in traced(world))

    found = spans(world)
    (root,) = [span for span in found if not span.parent_span_id]

    def below(parent):
        return [span for span in found if span.parent_span_id == parent.span_id]

    chat = "chat claude-sonnet-5-6"
    steps = sorted(below(root), key=lambda span: span.start_time_unix_nano)
    assert sorted(span.name for span in steps) == [
        *("ask approval", chat, chat, chat),
        *("execute_tool delegate", "execute_tool refund", "invoke_agent main"),
    ]
    (child,) = [span for span in steps if below(span)]
    assert child.status.code == child.status.STATUS_CODE_ERROR and not root.status.code
    assert attributes(below(child)[0])["error.type"] == "rejected"
    assert attributes(steps[0])["gen_ai.usage.output_tokens"] == model.requests[1].usage["output"]
    assert {span.trace_id for span in found} == {root.trace_id} and len(root.trace_id) == 16
    assert len({span.span_id for span in found}) == len(found)
    for span in found:
        assert root.start_time_unix_nano <= span.start_time_unix_nano <= span.end_time_unix_nano
        assert span.end_time_unix_nano <= root.end_time_unix_nano
    for hit in world.at("/v1/traces"):
        assert b"private" not in hit.body and hit.headers["X-Api-Key"] == "key-of-the-collector"


async def test_traces_outlast_an_outage_and_a_restart_and_a_refusal_is_told(rig, world):
    world.answers["/v1/traces"] = 503
    await rig.start(OPS, SAY, TRACES)
    await rig.say("One.")
    first = (await rig.ended())["id"]
    await until(lambda: rig.clock.advance(seconds=30) or world.messages("alert"))
    await rig.stop()
    del world.answers["/v1/traces"]
    await rig.start()
    await until(lambda: traced(world))

    rig.clock.advance(days=1)
    world.answers["/v1/traces"] = 400
    await rig.say("Two.")
    down, refused = await rig.told("alert", 2)
    assert down.startswith("Traces cannot be sent: HTTP 503") and "dropped: HTTP 400" in refused
    del world.answers["/v1/traces"]
    await rig.say("Three.")
    await until(lambda: len(traced(world)) > 1)
    assert traced(world) == [first, (await rig.runs())[0]["id"]]
