"""A message as a person would read it: who, what, its files, and whether a machine sent it."""

import mimetypes
import re
from contextlib import suppress
from dataclasses import dataclass, field
from email import message_from_bytes, policy
from email.message import Message
from email.utils import getaddresses, parsedate_to_datetime
from typing import Any, Literal

from wakeful.plugin import File
from wakeful.plugin.mail import decoding
from wakeful.plugin.mail.decoding import LONGEST_HEADER, decode, header, headers, words

Automatic = Literal["bounce", "out-of-office", "newsletter", "notification"]

MARK = "X-Wakeful"  # on all that the daemon writes
CHAT_ID = re.compile(r"<[0-9a-f]{32}\.wakeful-chat@")  # the Message-IDs of the email channel
MESSAGE_ID = re.compile(r"<[!-;=?-~]{1,500}>")
MAILER = re.compile(r"(?i)(mailer-daemon|postmaster)@")
NO_REPLY = re.compile(r"(?i)(mailer-daemon|(no|do[-_.]?not)[-_.]?reply([-+_.][^@]*)?)@")
MOST_FILES = 100


def _bounded_header(name: str, value: str) -> Any:
    return policy.default.header_factory(name, value[:LONGEST_HEADER])


POLICY = policy.default.clone(header_factory=_bounded_header, refold_source="none")


@dataclass(frozen=True)
class Mail:
    senders: list[str]
    """Honest mail has one."""
    name: str
    to: list[str]
    cc: list[str]
    reply_to: list[str]
    subject: str
    date: str | None
    text: str
    enclosed: str
    """The text of the messages that are attached to it."""
    files: list[File]
    message_id: str | None
    references: list[str]
    """Its ancestors, ending with the one that it answers."""
    automatic: Automatic | None
    verdicts: list[str]
    """Its Authentication-Results headers, from the top."""
    is_own: bool

    @property
    def sender(self) -> str:
        return self.senders[-1] if self.senders else ""

    @property
    def parent(self) -> str | None:
        return self.references[-1] if self.references else None

    @property
    def is_chat(self) -> bool:
        """A mail of the email channel, or one in its thread, or its bounce."""
        bounced = self.enclosed if self.automatic == "bounce" else ""
        return bool(CHAT_ID.search(f"{self.message_id} {self.parent} {self.references} {bounced}"))


@dataclass
class _Content:
    texts: list[str] = field(default_factory=list)
    enclosed: list[str] = field(default_factory=list)
    files: list[File] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "\n\n".join(text.strip() for text in self.texts if text.strip())


def parse(raw: bytes) -> Mail:
    """Slow for a large message, so call it in a thread."""
    return _read(message_from_bytes(raw, policy=POLICY))


def _read(message: Message) -> Mail:
    content, senders = _Content(), _people(message, "from")
    _collect(message, content)
    if left_out := content.files[MOST_FILES:]:
        content.enclosed.append(f"[{len(left_out)} more attachments were left out.]")
    own_id = header(message, "message-id")
    parent = MESSAGE_ID.findall(header(message, "in-reply-to"))[:1]
    earlier = [id for id in MESSAGE_ID.findall(header(message, "references")) if id not in parent]
    return Mail(
        senders=list(senders),
        name=next(reversed(senders.values()), ""),
        to=list(_people(message, "to")),
        cc=list(_people(message, "cc")),
        reply_to=list(_people(message, "reply-to")),
        subject=words(header(message, "subject")),
        date=_date(message),
        text=content.text,
        enclosed="\n\n".join(content.enclosed),
        files=content.files[:MOST_FILES],
        message_id=next(iter(MESSAGE_ID.findall(f"<{own_id}>")), None),  # some lack the brackets
        references=earlier + parent,
        automatic=_automatic(message, next(reversed(senders), "")),
        verdicts=headers(message, "authentication-results"),
        is_own=bool(header(message, MARK.lower())),
    )


def _people(message: Message, name: str) -> dict[str, str]:
    """Names by address, which is in lower case."""
    value = ", ".join(headers(message, name))[:LONGEST_HEADER]
    pairs = [pair for pair in getaddresses([value]) if "@" in pair[1]]
    people = {}
    for shown, address in pairs or [("", a) for a in re.findall(r"<([^<>@]+@[^<>]+)>", value)]:
        if '"' not in address:  # "Ada Byron ada@example.org" has lost its brackets
            before, _, address = address.rpartition(" ")
            shown = shown or before
        people[address.lower()] = words(shown)
    return people


def _date(message: Message) -> str | None:
    with suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(header(message, "date"))
        return date.isoformat() if date.tzinfo else f"{date.isoformat()}+00:00"
    return None


def _automatic(message: Message, sender: str) -> Automatic | None:
    def word(name: str) -> str:
        return re.split(r"[\s;(]", header(message, name).lower())[0]

    submitted, precedence = word("auto-submitted") or "no", word("precedence")
    if MAILER.match(sender) or "delivery-status" in header(message, "content-type").lower():
        return "bounce"
    if submitted == "auto-replied" or precedence == "auto_reply":
        return "out-of-office"
    if word("x-autoreply") or word("x-autorespond"):
        return "out-of-office"
    if word("list-id") or word("list-unsubscribe") or precedence in ("bulk", "list", "junk"):
        return "newsletter"
    is_report = message.get_content_type() == "multipart/report" or word("return-path") == "<>"
    return "notification" if submitted != "no" or is_report or NO_REPLY.match(sender) else None


def _collect(part: Any, content: _Content) -> None:
    kind, name = part.get_content_type(), decoding.whole(part.get_filename() or "")
    if kind == "multipart/alternative" and part.is_multipart():
        _choose(part.get_payload(), content)
    elif kind in ("message/rfc822", "message/global") and part.is_multipart():
        _enclose(part.get_payload(0), name, content)
    elif kind.startswith("message/") and part.is_multipart():  # such as a delivery status
        content.enclosed += [decode(block.as_bytes()).strip() for block in part.get_payload()]
    elif part.is_multipart():
        for child in part.get_payload():
            _collect(child, content)
    elif kind == "text/rfc822-headers":
        content.enclosed.append(_text(part).strip())
    elif not (name or part.is_attachment()) and kind.startswith(
        ("text/plain", "text/html", "multipart/")  # the last has lost its boundary
    ):
        content.texts.append(_text(part))
    else:
        name = name or f"attachment{mimetypes.guess_extension(kind) or ''}"
        content.files.append(File(name, part.get_payload(decode=True) or b""))


def _choose(alternatives: list[Message], content: _Content) -> None:
    """The plainest that has text, unless only a richer one has the links."""
    texts = []
    for alternative in alternatives:
        _collect(alternative, one := _Content(enclosed=content.enclosed, files=content.files))
        texts.append(one.text)
    content.texts.append(max(texts, key=lambda text: ("://" in text, bool(text)), default=""))


def _enclose(message: Message, name: str, content: _Content) -> None:
    mail = _read(message)
    head = f"From: {mail.name} <{mail.sender}>\nDate: {mail.date}\nSubject: {mail.subject}"
    head += f"\nMessage-ID: {mail.message_id}"
    content.enclosed.append(f"[Attached message]\n{head}\n\n{mail.text}\n\n{mail.enclosed}".strip())
    content.files += [File(name or "message.eml", message.as_bytes()), *mail.files]


def _text(part: Any) -> str:
    text = decode(part.get_payload(decode=True) or b"", part.get_content_charset())
    if part.get_content_subtype() == "html":
        return decoding.from_html(text)
    if str(part.get_param("format")).lower() == "flowed":
        return decoding.unflow(text, str(part.get_param("delsp")).lower() == "yes")
    return text
