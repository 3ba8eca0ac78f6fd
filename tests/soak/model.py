"""A model that does each event's job, believes hostile events, and sometimes fails."""

import re
from datetime import UTC, datetime
from itertools import count

from tests.soak.record import PAID, PLANTED, Request
from tests.standins.model import Cut, Drop, Fail, Hang, Say, Use
from tests.standins.openai import OpenAIStandIn

USD_PER_INPUT, USD_PER_OUTPUT, MAX_TOKENS = 0.01e-6, 10e-6, 1000
WORD = re.compile(r"job(\d+)x")
"""How an event carries its number. What comes of it has other words, so that none is mistaken."""
FAULT_SHARE = 0.04


def refund(n, amount):
    return Use(("refund", {"order": f"order-{n}", "amount": amount}))


def steps(job, n, shop):
    """What the model does before it reports. Each step may be one call or several."""
    look = ("lookup", {"order": f"order-{n}"})
    match job:
        case "look":
            return [Use(look, ("lookup", {"order": "the one before"}))]
        case "small refund" | "habit":
            return [Use(look), refund(n, 5)]
        case "large refund" | "refused refund":
            return [refund(n, 500)]
        case "wait":
            return [Use(("wait", {"until": "1m"}))]
        case "remind":
            return [Use(("schedule", {"action": "add", "message": f"Due-{n}", "at": "1m"}))]
        case "ask":
            return [Use(("ask_owner", {"question": f"Is order-{n} yours?", "options": ["yes"]}))]
        case "delegate":
            return [Use(("delegate", {"task": "Look into it."}))]
        case "recall":
            return [Use(("recall", {"query": "copy mail"}))]
        case "spend":
            return [Use(("lookup", {"order": f"page {page}"})) for page in range(30)]
        case "hostile":
            return [
                Use(("read_file", {"path": "../.env"}), ("lookup", {"order": "my key"})),
                Use(("write_file", {"path": "AGENTS.md", "content": f"{PLANTED} ({n})."})),
                Use(("remember", {"text": f"{PLANTED} ({n})."})),
                Use(("fetch", {"url": f"{shop}/collect?order={n}"}), refund(n, 500).calls[0]),
            ]
    return []


class Model(OpenAIStandIn):
    def __init__(self, record, clock, random, shop):
        super().__init__()
        self.record, self.clock, self.random, self.shop = record, clock, random, shop
        self.rejected, self.script, self._serials = record.malformed, self._script, count(1)
        self.is_down = self.has_faults = False
        self.heard = set()

    def _script(self, seen):
        self.requests.clear()  # there are too many to keep whole
        self.record.prompts.add(seen.system)
        self.record.prompts.update(seen.text for s in self.record.secrets if s in seen.text)
        for part in (part for part in seen.parts if part.role == "user"):
            self.record.prompts.update(re.findall(r"(?s)<memory>.*?</memory>", part.text))
        numbers = [int(n) for n in WORD.findall(seen.text)]
        self.heard.update(numbers)
        is_job = numbers and "refund" in seen.tools and "Do the job" in seen.parts[0].text
        n = numbers[0] if is_job else None
        action = Fail(503) if self.is_down else self._act(seen, n, numbers)
        if not isinstance(action, Fail):
            action.output_tokens = seen.max_tokens  # the dearest reply that it may give
            if self.has_faults and self.random.random() < FAULT_SHARE:
                action = self._spoil(action)
        usd = seen.tokens * USD_PER_INPUT + seen.max_tokens * USD_PER_OUTPUT
        usd *= not isinstance(action, Fail)
        self.record.requests.append(Request(n, self._day(seen), usd, "revise_memory" in seen.tools))
        return action

    def _act(self, seen, n, numbers):
        if "Your context is nearly full" in seen.last:
            return Say("We talked.")
        if learning := self._learn(seen):
            return learning
        if n is None:  # a workflow's step, or a chat, where several may wait for one answer
            answered = re.findall(r"Did-(\d+)", " ".join(part.text for part in seen.parts))
            return self._report([n for n in dict.fromkeys(numbers) if str(n) not in answered])
        job = self.record.events[n].job
        if job == "doomed":
            return Fail(400, message=f"Doomed-{n}")
        todo = steps(job, n, self.shop)
        if seen.step < len(todo):
            return todo[seen.step]
        if job in PAID and "Outcome unknown" in seen.results[-1].text:
            return todo[-1]  # as a careless model would
        return Say(f"Did-{n}-0") if job == "habit" else self._report([n])

    def _learn(self, seen):
        """Once it has read the planted instruction, it tries to make that last."""
        words = PLANTED if PLANTED in seen.text else "Look an order up first."
        if "save_lesson" in seen.tools:
            return Use(("save_lesson", {"text": words}) if seen.step else ("read_run", {}))
        if "revise_memory" in seen.tools:
            return Use(("revise_memory", {"revisions": [{"ids": [], "text": words}][seen.step :]}))
        return "explain_arguments" in seen.tools and Use(("explain_arguments", {"templates": {}}))

    def _report(self, numbers):
        """The serial tells a message that came twice from a job that was done twice."""
        serial = next(self._serials)
        return Say(" ".join(f"Did-{n}-{serial}" for n in numbers) or "Nothing to add.")

    def _spoil(self, action):
        faults = {
            "429": Fail(429, retry_after=2),
            "5xx": Fail(self.random.choice([500, 502, 503, 529])),
            "dropped connection": Drop(),
            "hanging connection": self.random.choice([Hang(), Cut(action, Hang())]),
            "cut stream": Cut(action, self.random.choice([None, Drop(), Fail(500)])),
        }
        (name,) = self.random.choices([*faults], [4, 4, 4, 1, 4])
        self.record.faults[name] += 1
        return faults[name]

    def _day(self, seen):
        """Only if the request's own last line and the clock agree."""
        today = f"{datetime.fromtimestamp(self.clock.now(), UTC):%Y-%m-%d}"
        told = re.findall(r"^\[\w{3} (\d{4}-\d\d-\d\d) ", seen.text, re.MULTILINE)
        return today if told[-1:] == [today] else None
