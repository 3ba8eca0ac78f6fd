"""The core of a run (fold, decide, gate, budgets, workflows) under any order of happenings.

The machine plays the engine's part: it performs what `decide` and the gate say, and keeps its own
books of what was approved, made and paid, against which each move is checked.
"""

import json
from collections import Counter
from itertools import count

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from tests.test_fuzz import TIMES
from wakeful.core import budget, context, flow, gate
from wakeful.core import journal as j
from wakeful.core.config import AgentConfig, Rule
from wakeful.core.conversation import Call, ModelTurn, Usage
from wakeful.core.decide import (
    Advance,
    CallModel,
    CallTools,
    Check,
    HandOff,
    Record,
    Wait,
    decide,
    unknown,
)
from wakeful.core.folding import apply, fold

RISKS = {"look": "low", "save": "medium", "pay": "high", "burn": "high"}
AGENT = AgentConfig(max_steps=3, max_usd=0.04)
SMALL, SMALL_PER_DAY = 1, 1
RULES = [
    Rule(tool="burn", then="deny"),
    Rule(tool="pay", when=f"args.amount <= {SMALL}", then="allow", max_per_day=SMALL_PER_DAY),
]
calls = st.tuples(st.sampled_from([*RISKS, "pay", "pay"]), st.sampled_from([SMALL, 100]))
replies = st.one_of(
    *[st.lists(calls, min_size=1, max_size=3)] * 2,
    st.sampled_from(["done", "done", "cut", "paused", "discard", "refused"]),
    st.sampled_from(["unavailable", "unavailable", "too_long", "rejected"]),
)


steps = st.one_of(
    *[calls.map(lambda call: {"tool": call[0], "args": {"amount": call[1]}})] * 3,
    st.just({"tool": "pay", "for_each": "[1, 100]", "args": {"amount": "{{ item }}"}}),
    st.just({"prompt": "Well?"}),
)
keys = st.sampled_from(
    [{}, {}, {}, {"may_fail": True}, {"when": "false"}, *[{"expect": "false"}] * 2]
)
workflows = st.fixed_dictionaries(
    {
        "steps": st.lists(
            st.builds(lambda step, more: step | more, steps, keys), min_size=1, max_size=3
        )
    },
    optional={"learned": st.just({"usd": 0})},
)


def price(usage):
    return (usage["input"] + usage["cache_write"] * 1.25 + usage["output"] * 10) / 1e6


def state(run):
    return vars(run) | {"addresses": vars(run.addresses)}


class Life(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.stored, self.ids, self.now, self.definition = [], count(), 0, "first"
        self.tallies, self.is_tainted = Counter(), False
        self.yeses, self.refused, self.unsure = {}, set(), set()
        self.made, self.small_today, self.billed, self.steps = set(), 0, 0, 0

    @initialize(tainted=st.booleans(), workflow=st.none() | workflows)
    def begin(self, tainted, workflow):
        self.workflow = workflow
        self._start(j.Heard("trigger", "Go.", tainted=tainted))

    def _start(self, heard):
        self.stored.append(j.dump(j.Started("hook", "main", "thread")))
        self.run, self.made, self.refused = self._load(), set(), set()
        self.billed, self.steps, self.yeses, self.paid_by_steps = 0, 0, {}, set()
        self._add(heard)
        if self.workflow:
            self._add(j.Adopted("job", self.workflow, "2027-03-01T09:00"))
        self._advance()

    def _load(self):
        return fold([j.parse(json.loads(entry)) for entry in self.stored])

    def _add(self, entry):
        self.stored.append(j.dump(entry))
        apply(self.run, entry)
        self.is_tainted |= getattr(entry, "tainted", False)

    @property
    def _running(self):
        return [call for call in self.run.open_calls if call.running]

    @property
    def _is_busy(self):
        return bool(self.run.request or self._running or self.run.beside)

    def _advance(self):
        """As the runner does, up to the next call that takes time, the next wait or the end."""
        for _ in range(50):
            step = None if self.run.finished else decide(self.run)
            match step:
                case CallModel():
                    step = self._call_model()
                case CallTools():
                    step = self._call_tools()
                case Advance():
                    step = self._take_step()
            match step:
                case Record(entry) | Check(entry):
                    self._add(entry)
                case j.Finished():
                    self._add(step)
                case HandOff(reason):
                    self._add(j.Asked(f"q{next(self.ids)}", "handoff", reason))
                case None | Wait():
                    return
        raise AssertionError("it goes round without waiting or ending")

    def _take_step(self):
        move = flow.advance(self.run, self.run.flow)
        if isinstance(move, flow.Consult):
            return Record(j.Spawned("child", flow.STEP))
        if isinstance(move, j.HandedOver):
            self._add(move)
            return Record(j.Heard("daemon", "Take over."))
        return move if isinstance(move, j.Finished) else Record(move)

    def _call_model(self):
        run = self.run
        if reason := budget.used_up(run.since_yes, AGENT):
            return HandOff(reason)
        if why := context.why_open(run, "main", "", [], 10**6):
            recap = context.recap(run, why, 10**6)
            self._add(j.Opened("main", why, "", [], recap, run.context.tainted))
        left = AGENT.max_usd - run.since_yes.usd
        if not (reserved := budget.reserve(run.context, 2000, left, price)):
            return HandOff("money")
        self._add(j.Requested("main", reserved.max_tokens, reserved.usd, "[now]", self.now))
        return None

    def _call_tools(self):
        policy, moved = gate.Policy(RULES, frozenset(), self.tallies), False

        def judge(call):
            risk = RISKS[call.proposed["name"]]
            verdict = gate.resume(self.run, call, self.now)
            return verdict or gate.judge(self.run, call, risk, self.definition, policy, self.now)

        for call, verdict in gate.order(self.run, judge):
            moved |= not isinstance(verdict, Wait)
            match verdict:
                case j.Returned():
                    self._add(verdict)
                case gate.Ask():
                    assert call.key not in self.refused or call.asked, "it asks again after a no"
                    id = f"q{next(self.ids)}"
                    self._add(j.Asked(id, "approval", verdict.why, call.id, verdict.definition))
                case gate.Allow(risk, by, tally):
                    self._check_call(call, risk)
                    self.tallies[tally] += 1
                    self._add(j.Intent(call.id, call.proposed["name"], risk, risk == "low", by))
        return "again" if moved and not self._running else None

    def _place(self, call):
        """A step that a retry takes up again is the same step, though its call is a new one."""
        return (so_far.at, so_far.item) if (so_far := self.run.flow) else call.id

    def _check_call(self, call, risk):
        name, amount = call.proposed["name"], call.proposed["args"]["amount"]
        id, has_yes = self._place(call), self.yeses.get(call.id) == self.definition
        is_taken_over = not self.run.flow and call.key in self.paid_by_steps
        assert has_yes or not is_taken_over, "the workflow has made it"
        assert name != "burn", "a rule denies it"
        assert has_yes or call.key not in self.refused, "the owner has said no"
        assert has_yes or call.key not in self.unsure, "it may already have been made"
        if risk != "low":
            is_retried = self.run.flow and has_yes and call.key in self.unsure
            assert id not in self.made or is_retried, "this very call has been made"
            earlier = self.run.open_calls[: self.run.open_calls.index(call)]
            assert all(RISKS[each.proposed["name"]] == "low" for each in earlier), "out of order"
            assert not self._running, "a change runs alone"
            self.made.add(id)
        if name == "pay" and not has_yes:
            self.small_today += not call.intent
            assert amount <= SMALL and self.small_today <= SMALL_PER_DAY, "it needs a yes"

    @precondition(lambda self: self.run.request)
    @rule(reply=replies, share=st.sampled_from([0.05, 0.05, 1]))
    def the_model_answers(self, reply, share):
        request = self.run.request
        if reply in ("unavailable", "too_long", "rejected"):
            self._add(j.Faulted(reply, "no", 0))
        else:
            output = int(request.max_tokens * share)
            usage = Usage(input=100, output=output, cache_read=0, cache_write=0)
            stop, wanted = ("calls", reply) if isinstance(reply, list) else (reply, [])
            made = [Call(id=f"c{next(self.ids)}", name=n, args={"amount": a}) for n, a in wanted]
            wire = None if stop in ("discard", "refused") else {}
            self.billed, self.steps = self.billed + price(usage), self.steps + 1
            self._add(j.Replied(stop, "Words.", made, wire, usage, price(usage), 1))
        self._advance()

    @precondition(lambda self: self._running)
    @rule(outcome=st.sampled_from(["ok", "ok", "error", "lost", "not sent"]), tainted=st.booleans())
    def a_tool_answers(self, outcome, tainted):
        call = self._running[-1]
        if outcome == "not sent" or (outcome == "lost" and call.intent.idempotent):
            self.made.discard(self._place(call))
            self._add(j.Postponed(call.id, "unavailable", "down", self.now + 1))
        elif outcome == "lost":
            self.unsure.add(call.key)
            self._add(unknown(call, "no answer"))
        else:
            is_high = call.intent.risk == "high"
            if outcome == "error":
                self.made.discard(self._place(call))
            else:
                self.unsure.discard(call.key)
                self.paid_by_steps.discard(call.key)
                self.paid_by_steps.update([call.key] if self.run.flow and is_high else [])
            self._add(j.Returned(call.id, call.intent.tool, outcome, "Text.", is_high, tainted))
        if not self._running:
            self._advance()

    @precondition(lambda self: self.run.beside)
    @rule(outcome=st.sampled_from(["ok", "ok", "error"]), tainted=st.booleans())
    def a_step_lands(self, outcome, tainted):
        self._add(j.Landed("child", outcome, "Text.", tainted))
        self._advance()

    @precondition(lambda self: self._is_busy)
    @rule()
    def the_daemon_dies(self):
        self.unsure |= {call.key for call in self._running if not call.intent.idempotent}
        self.billed += self.run.request.usd if self.run.request else 0
        self.run = self._load()
        self._advance()

    @precondition(lambda self: self.run.open_questions and not self._is_busy)
    @rule(
        answer=st.sampled_from(["yes", "yes", "yes", "no", "expired", "words"]), last=st.booleans()
    )
    def the_owner_answers(self, answer, last):
        id = sorted(self.run.open_questions)[-last]
        for call in self.run.open_calls:
            if call.asked and call.asked.question == id and answer == "yes":
                self.yeses[call.id] = call.asked.definition
            elif call.asked and call.asked.question == id and answer != "words":
                self.refused.add(call.key)
        if self.run.handoff and answer in ("yes", "words"):
            self.billed = self.steps = 0
            self.refused = set() if answer == "words" else self.refused
        self._add(j.Answered(id, answer, "Hm.", "phone"))
        self._advance()

    @precondition(lambda self: not self._is_busy)
    @rule(what=st.sampled_from(["hour", "hour", "day", "reload", "event", "message", "stop"]))
    def something_else_happens(self, what):
        run = self.run
        if run.finished:
            if run.finished.status == "done" or what == "event":
                return self._start(j.Heard("trigger", "More.", tainted=what == "event"))
            self.billed, self.steps, self.refused = 0, 0, set()  # a retry is the owner's word too
            self._add(j.Retried())
        elif what == "day":
            self.tallies, self.small_today = Counter(), 0
        elif what == "reload":
            self.definition += "+"
        elif what == "event":
            self._add(j.Heard("trigger", "More.", tainted=True))
        elif what == "message":
            self.billed, self.steps = (0, 0) if run.handoff else (self.billed, self.steps)
            self.refused = set()
            self._add(j.Heard("owner", "Wait.", steers=True))
        elif what == "stop":
            self._add(j.Stopping())
        self.now += 3600
        return self._advance()

    @invariant()
    def the_journal_holds_the_whole_state(self):
        assert state(self._load()) == state(self.run)

    @invariant()
    def no_cap_can_be_passed(self):
        request = self.run.request
        assert self.billed + (request.usd if request else 0) <= AGENT.max_usd + 1e-9
        assert self.steps + bool(request) <= AGENT.max_steps

    @invariant()
    def an_agent_that_takes_over_cannot_pay_again_unasked(self):
        assert self.run.flow or self.paid_by_steps <= self.run.unsure

    @invariant()
    def taint_stays(self):
        assert self.run.context.tainted == self.is_tainted

    @invariant()
    def a_run_that_waits_has_something_to_wait_for(self):
        run = self.run
        if run.finished:
            assert not (run.open_calls or run.open_questions or run.request)
        else:
            has_timer = any(call.until > self.now for call in run.open_calls)
            assert self._is_busy or run.open_questions or has_timer

    @invariant()
    def each_call_in_a_request_has_one_result(self):
        awaited = []
        for turn in self.run.context.turns if self.run.request else ():
            if isinstance(turn, ModelTurn):
                assert not awaited
                awaited = [*turn.calls]
            else:
                assert [seen.call for seen in turn.observations] == awaited
                awaited = []
        assert not awaited


TestLife = Life.TestCase
TestLife.settings = settings(max_examples=40 * TIMES, stateful_step_count=40)
