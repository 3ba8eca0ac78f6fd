"""What a finished run did, as the learner of workflows needs it."""

from collections.abc import Sequence
from itertools import groupby

from wakeful.core import journal as j
from wakeful.core.conversation import Json
from wakeful.core.folding import apply, fold
from wakeful.core.parsing import value_of
from wakeful.core.records import record

FOR_THE_MODEL = ("find_tools", "load_skill", "plan")  # they do nothing for the job itself
NEEDS_A_MIND = ("ask_owner", "delegate", "save_skill", "install_packages", "project")
Path = tuple[tuple[str, ...], ...]


@record
class Made:
    tool: str
    args: dict[str, Json]
    text: str
    only_reads: bool

    @property
    def value(self) -> Json:
        return value_of(self.text)

    @property
    def kind(self) -> tuple[str, ...]:
        return self.tool, *sorted(self.args)


@record
class Sample:
    run: str
    event: j.Happening
    now: str
    calls: Sequence[Made]
    answer: str
    usd: float
    model_calls: int
    is_plain: bool
    """It had one event, and did nothing that only an agent can do."""

    @property
    def groups(self) -> list[list[Made]]:
        """Calls of one kind in a row, which may be a loop."""
        return [[*calls] for _, calls in groupby(self.calls, key=lambda call: call.kind)]

    @property
    def path(self) -> Path:
        return tuple(group[0].kind for group in self.groups)


def sample_of(id: str, entries: Sequence[j.Entry], now: str) -> Sample:
    run, calls, events, is_plain = fold(list(entries[:1])), [], [], True
    for entry in entries[1:]:
        apply(run, entry)
        match entry:
            case j.Heard(source="trigger"):
                events += entry.events
            case j.Heard(source="owner") | j.Spawned(kind="child" | "job"):
                is_plain = False
            case j.Returned(tool=tool, outcome=outcome) if tool not in FOR_THE_MODEL:
                call = run.calls[entry.call]
                if call.intent and outcome == "ok":
                    reads = call.intent.risk == "low" and tool != "notify"
                    calls.append(Made(tool, call.proposed["args"], entry.text, reads))
                # A failure may be why the agent went on as it did, unless a workflow met it.
                is_stumble = outcome == "error" and (run.adopted is not None or not call.intent)
                is_plain &= (outcome == "ok" or is_stumble) and tool not in NEEDS_A_MIND
    event = events[0] if events else j.Happening(about="", payload=None)
    answer, total = run.finished.result if run.finished else "", run.total
    is_plain &= len(events) == 1 and bool(calls)
    return Sample(id, event, now, calls, answer, total.usd, total.steps, is_plain)
