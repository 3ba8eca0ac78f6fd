"""A phone call through Twilio that reads a message out, and takes an answer by key."""

from collections.abc import Sequence
from html import escape
from typing import ClassVar, TypedDict
from xml.etree.ElementTree import Element

from wakeful.plugin import Blocked, Button, Link, Message, Question, markdown, shorten
from wakeful_channels._twilio import Form, Number, Twilio, explain, twiml

# Of TwiML's 4,000 characters, these leave room for five options and the callback's address.
MOST_READ, MOST_OF_OPTION = 2000, 50
CALLS_KEPT = 10
KEY_WITHIN_S = 10


class Prompt(TypedDict):
    """One question of a call."""

    text: str
    menu: str
    keys: dict[str, str]
    """By key: what to hand to `link.press`."""


def _fit(text: str) -> str:
    room = MOST_READ
    while len(escape(fitted := shorten(text, room), quote=False).encode()) > MOST_READ:
        room = room * 9 // 10
    return fitted


def _say(text: str) -> Element:
    say = Element("Say")
    say.text = "".join(c if c.isprintable() else " " for c in text)  # XML takes no controls
    return say


def _prompt(question: Question, buttons: Sequence[Button]) -> Prompt:
    text, offered = _fit(question.text), [b for b in buttons if b.data.startswith(question.id)]
    menu = [] if offered else ["Please answer this one in writing."]
    if text != question.text:
        offered = [button for button in offered if button.answer == "no"]
        menu = ["That was too long to read out whole. Please read it, and answer in writing."]
    menu += [f"For {b.answer[:MOST_OF_OPTION]}, press {key}." for key, b in enumerate(offered, 1)]
    keys = {str(key): button.data for key, button in enumerate(offered, 1)}
    return Prompt(text=text, menu=" ".join(menu), keys=keys)


def _read(prompts: Sequence[Prompt], at: int, call: str, link: Link) -> list[Element]:
    """That question, or the end of the call."""
    if at == len(prompts):
        return [_say("Goodbye.")]
    number = f"Question {at + 1} of {len(prompts)}. " if len(prompts) > 1 else ""
    gather = Element(
        "Gather",
        # Twilio signs the address, which ties the key to this question.
        action=f"{link.callback_url}?call={call}&at={at}",
        actionOnEmptyResult="true",
        numDigits="1",
        finishOnKey="",
        timeout=str(KEY_WITHIN_S),
    )
    gather.append(_say(prompts[at]["menu"]))
    # A key cuts short what is inside <Gather>, so the question stands before it.
    return [_say(number + prompts[at]["text"]), gather]


class Voice(Twilio):
    owner: Number
    """The phone to call."""

    has_buttons: ClassVar[bool] = True

    async def send(self, message: Message, link: Link) -> str:
        if message.questions and link.callback_url:
            buttons = [button for row in message.buttons for button in row]
            prompts = [_prompt(question, buttons) for question in message.questions]
            calls = [*(await link.recall("calls") or []), [message.id, prompts]]
            await link.keep("calls", calls[-CALLS_KEPT:])
            verbs = _read(prompts, 0, message.id, link)
        else:
            verbs = [_say(_fit(markdown.plain(message)))]
        script = twiml(_say("This is wakeful."), *verbs)
        return await self._create(link, "Calls", self.owner, Twiml=script)

    async def probe(self, link: Link) -> str:
        own = (await self._numbers(link))["incoming_phone_numbers"]
        verified = (await self._numbers(link, "OutgoingCallerIds"))["outgoing_caller_ids"]
        if not (verified or (own and own[0]["capabilities"]["voice"])):
            raise Blocked(f"this account has no number {self.from_} that can call; check `from`")
        keys = "" if link.callback_url else "; to take a key press, set [http] public_url"
        return f"{self.from_} can call {self.owner}{keys}"

    async def _look(self, link: Link) -> None:
        await self.probe(link)  # calls are rare, and a wrong token should not wait for one

    async def _answer(self, form: Form, query: Form, link: Link) -> list[Element]:
        if form.get("CallStatus") == "failed":
            code = form.get("ErrorCode") or form.get("SipResponseCode", "unknown")
            await link.undelivered(form["CallSid"], f"a call did not go through ({explain(code)})")
        call = query.get("call", "")
        if not (prompts := dict(await link.recall("calls") or []).get(call)):
            return [Element("Hangup")]
        at, key = int(query["at"]), form.get("Digits")
        if not key:
            return [_say("Nothing was answered."), *_read(prompts, at + 1, call, link)]
        if key not in prompts[at]["keys"]:
            return [_say("That key is not a choice."), *_read(prompts, at, call, link)]
        outcome = await link.press(form["To"], prompts[at]["keys"][key])
        return [_say(outcome), *_read(prompts, at + 1, call, link)]
