"""Writes a case from a real run."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress

import tomlkit
from tomlkit.exceptions import ConvertError

from wakeful.core import context, folding
from wakeful.core import journal as j
from wakeful.core.config import Config
from wakeful.core.conversation import Json
from wakeful.core.errors import ConfigError
from wakeful.core.messages import CHAT
from wakeful.evals import recording, scenes
from wakeful.evals.cases import Case
from wakeful.evals.recording import Recording
from wakeful.evals.redaction import Redactor
from wakeful.evals.trace import Trace
from wakeful.plugin import Tool

EARLIER_CHARS = 8000
SPARE_STEPS = 2


def case_text(
    run: Recording,
    tools: Mapping[str, Tool],
    config: Config,
    should: str | None,
    redactor: Redactor,
) -> str:
    """With `should`, the run was wrong, and the case expects those words and not its path."""
    case = _event(run, config) | recording.world(run, tools, config)
    case["results"] = [
        {"tool": each["tool"], "args": _telling(each["args"]), "text": each["text"]}
        | ({"error": True} if each["error"] else {})
        | {"origin": each["origin"]}
        for each in case["results"]
    ]
    case["expect"] = {"judge": should} if should else _as_it_went(run.trace, tools, config)
    # Not by key: a tool may well be called get_token.
    answers = {about: redactor.value(texts) for about, texts in case["answers"].items()}
    case = {key: value for key, value in redactor.value(case).items() if value not in ([], {}, "")}
    case |= {"answers": answers} if answers else {}
    try:
        tomlkit.item(case.get("event", ""))
    except ConvertError:
        pasted = json.dumps(case.pop("event"), ensure_ascii=False, indent=1)
        case["event_json"] = tomlkit.string(pasted, multiline=True)
    return f"# From run {run.id}.\n{tomlkit.dumps(case)}"


def _event(run: Recording, config: Config) -> dict[str, Json]:
    opening = recording.opening(run)
    started, heard = opening.started, [e for e in opening.entries if isinstance(e, j.Heard)]
    earlier = [context.recap(folding.fold([*run.earlier]), "", EARLIER_CHARS)]
    earlier += [each.text for each in heard if each.source == "report"]
    heard = [each for each in heard if each.source != "report"]
    text, events = "\n\n".join(h.text for h in heard), [e for h in heard for e in h.events]
    case: dict[str, Json] = {"agent": started.agent, "earlier": "\n\n".join(earlier).strip()}
    if started.trigger == CHAT:
        return case | {"say": text}
    case["trigger"] = started.trigger
    if len(events) > 1:
        case |= {"batch": True, "event": [event["payload"] for event in events]}
    elif events and events[0]["payload"] is not None:
        case["event"] = events[0]["payload"]
    for event in events[:1]:
        case |= {"about": event["about"], "fields": event.get("fields", {})}
    with suppress(ConfigError):  # where it can, the case follows the trigger as that changes
        fresh = scenes.opening(Case(**case), config, run.at.astimezone(config.zone))
        if isinstance(last := fresh.entries[-1], j.Heard) and last.text == text:
            return case
    prompt = re.sub(r"\{[{%#]", lambda opener: f"{{{{ '{opener[0]}' }}}}", text)
    return case | {
        "prompt": prompt,
        "report": "if_needed" if started.route.get("quiet") else "always",
    }


def _as_it_went(trace: Trace, tools: Mapping[str, Tool], config: Config) -> dict[str, Json]:
    made = (call.proposed for call in trace.successes("*"))
    calls = [
        {"tool": call["name"], "args": {} if call["name"] == "notify" else _telling(call["args"])}
        for call in made
        if call["name"] not in ("plan", "find_tools") and scenes.exists(call["name"], tools, config)
    ]
    steps = trace.run.total.steps + SPARE_STEPS
    return {"in_order": True, "silent": not trace.said, "max_steps": steps, "calls": calls}


def _telling(args: dict[str, Json]) -> dict[str, Json]:
    """Ids, numbers and flags. A model would not word a sentence the same way twice."""

    def is_exact(value: Json) -> bool:
        if isinstance(value, list):
            return all(map(is_exact, value))
        return isinstance(value, int | float) or (
            isinstance(value, str) and len(value.split()) == 1
        )

    return {key: value for key, value in args.items() if is_exact(value)}
