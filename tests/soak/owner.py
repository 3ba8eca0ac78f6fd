"""An owner who reads every channel, answers what is asked, and does what an alert advises."""

import asyncio
import re
from time import monotonic

from tests.rig import TOKEN
from tests.soak.record import PAID, Message
from tests.soak.senders import insist

CODE = re.compile(r'(?:^Code |^Reply "(?:yes )?|^Answer at \S+/q/)(\w{8})\b.*', re.MULTILINE)
WORTH_A_RETRY = re.compile(r"Run (\w+) for .* failed: (?:The daemon died|Workflow pay)")


class Owner:
    def __init__(self, rig, record, tasks):
        self.rig, self.record, self.tasks = rig, record, tasks
        self.finished = set()
        """The events that the owner has heard the end of."""
        self.is_out_of_money = False
        self._answered = set()

    async def watch(self, phone):
        while True:
            for shown in await phone.news():
                self._read(phone, shown)
            await asyncio.sleep(0.25 if phone.name == "ntfy" else 0.05)

    def _read(self, phone, shown):
        text = shown.text
        self.record.messages.append(Message(phone.name, text))
        self.finished.update(map(int, re.findall(r"(?:Did|Doomed|Said)-(\d+)", text)))
        self.is_out_of_money |= "Today's budget has no room" in text
        for run in WORTH_A_RETRY.findall(text):
            self.tasks.create_task(self._call(f"runs/{run}/retry"))
        if phone.name == "voice":
            self.tasks.create_task(self._take_call(phone, shown))
        pieces = CODE.split(text)
        for question, code in zip(pieces[::2], pieces[1::2], strict=False):
            if code not in self._answered:
                self._answered.add(code)
                self.tasks.create_task(self._answer(phone, code, self._decide(question)))

    def _decide(self, question):
        if "has paused" in question:
            return "no" if "trigger spend" in question else "yes"
        if "yours?" in question or 'trigger: "habit"' in question:
            return "yes"
        if not (order := re.search(r"(?s)May I call refund.*order-(\d+)", question)):
            return "no"
        n = int(order[1])
        # After an unknown outcome, the owner looks at the shop's books first.
        if self.record.events[n].job in PAID and n not in self.record.refunds:
            self.record.yeses[n].append(monotonic())
            return "yes"
        return "no"

    async def _answer(self, phone, code, answer):
        """An answer in a chat is given once, so one that is lost leaves its run waiting."""
        if "say" in phone.owner.can:
            await phone.say(f"{answer} {code}")
        else:
            await self._call(f"questions/{code}", answer=answer)

    async def _take_call(self, phone, call):
        """If the daemon is down the call ends, and the question goes on to the next channel."""
        heard = 0
        while call.buttons:
            answer, heard = self._decide(call.text[heard:]), len(call.text)
            try:
                await phone.owner.press(call.buttons[answer])
            except (AssertionError, OSError, KeyError):
                return

    async def _call(self, path, **body):
        async def attempt():
            url, headers = f"{self.rig.public_url}/api/{path}", {"Authorization": f"Bearer {TOKEN}"}
            async with self.rig.http.post(url, headers=headers, json=body) as response:
                return response.status < 500

        await insist(attempt)
