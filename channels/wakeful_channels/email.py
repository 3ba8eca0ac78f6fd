"""Mail to and from the owner: out by SMTP, in by IMAP, each mail thread a conversation."""

import asyncio
import logging
import re
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from hashlib import sha256
from textwrap import shorten
from typing import Annotated, ClassVar

from pydantic import AfterValidator

from wakeful.plugin import (
    Attachment,
    Blocked,
    Chat,
    Incoming,
    Json,
    Link,
    Message,
    Rejected,
    Unavailable,
    markdown,
)
from wakeful.plugin.mail import dmarc, quoting, smtp, watching
from wakeful.plugin.mail.account import Account, Address, SmtpUrl
from wakeful.plugin.mail.folder import Stored
from wakeful.plugin.mail.parsing import CHAT_ID, Mail
from wakeful.plugin.mail.writing import Letter, reply_subject, trimmed

log = logging.getLogger("wakeful")
NAME = "wakeful"
FORWARD = re.compile(r"(?i)(fwd?|wg|tr|rv|enc|doorst|vb|转发|轉寄|転送) ?[:\uff1a]")


class Email(Account, Chat):
    smtp: SmtpUrl
    """smtps://, or smtp:// with STARTTLS, which only a server on loopback may lack."""
    owner: Annotated[Address, AfterValidator(str.lower)] | None = None
    """Their address. Without it, `wakeful pair` gives a code to mail."""
    authserv_id: str | None = None
    """The mail server's name in Authentication-Results. With it the owner can start a thread."""

    has_threads: ClassVar[bool] = True
    needs_code: ClassVar[bool] = True
    takes_files: ClassVar[bool] = True

    async def send(self, message: Message, link: Link) -> str:
        owner, now = await link.owner(), link.clock.local(link.zone)
        letter = await asyncio.to_thread(self._write, message, owner.id, now)
        id = letter.message_id
        thread = message.thread or id
        known = await link.recall(f"thread:{thread}") or {"subject": letter.subject, "ids": []}
        earlier = [each for each in known["ids"] if each != id] if message.thread else []
        subject = reply_subject(known["subject"]) if earlier else known["subject"]
        with suppress(Unavailable):  # the alert about a full disk must still go
            await _remember(link, thread, subject, [*earlier, id])
        try:
            await smtp.send(self, link, replace(letter, subject=subject, references=earlier))
        except smtp.NoSuchRecipient as error:
            raise Blocked(f"{error}; check the channel's owner") from error
        return id

    async def listen(self, link: Link) -> None:
        await watching.Watch(self, link, partial(self._take, link), link.unreadable).run()

    async def probe(self, link: Link) -> str:
        found = f"{await watching.probe(self, link)}; {await smtp.probe(self, link)}"
        await link.owner()
        return found if self.authserv_id else f"{found}; with no authserv_id it hears only replies"

    def _write(self, message: Message, owner: str, now: datetime) -> Letter:
        text = markdown.plain(message)
        first = shorten(text.strip().partition("\n")[0][:200], 70, placeholder="…").strip("…")
        html = markdown.html(message)
        return Letter(
            # A message's id is random, so only who has this mail can name it in a reply.
            id=f"{sha256(f'mail {message.id}'.encode()).hexdigest()[:32]}.wakeful-chat",
            sender=self.sender,
            name=NAME,
            to=[owner],
            subject=" ".join([first or NAME, *(f"[{asked.id}]" for asked in message.questions)]),
            text=text,
            html=_exactly(html) if message.is_plain else html,
            files=message.files,
            date=now,
        )

    async def _take(self, link: Link, stored: Stored | None, cursor: Json) -> None:
        if not stored or not await self._may_be_heard(stored.mail, link):
            return await link.hear(cursor=cursor)
        mail, id = stored.mail, stored.mail.message_id or stored.fingerprint
        threads = [await link.recall(f"in:{each}") for each in reversed(trimmed(mail.references))]
        thread = next(filter(None, threads), id)
        text, quoted, outside = await asyncio.to_thread(self._words, mail)
        files = [Attachment(file.name, partial(_ready, file.content)) for file in mail.files]
        incoming = Incoming(
            id=id,
            sender=mail.sender,
            text=text,
            reply_to=mail.parent,
            thread=thread,
            subject="" if mail.references or outside or text == mail.subject else mail.subject,
            quoted=quoted,
            outside=outside,
            files=[Attachment("mail", partial(_too_large, stored))] if stored.left_out else files,
            is_proven=self.authserv_id is not None,
            written_at=stored.arrived,
        )
        if await link.is_owners(incoming):
            ids = [each for each in (*mail.references, mail.message_id) if each]
            await _remember(link, thread, mail.subject, ids)
        return await link.hear(incoming, cursor=cursor)

    async def _may_be_heard(self, mail: Mail, link: Link) -> bool:
        if mail.is_own or mail.automatic or len(mail.senders) != 1:
            return False
        if self.authserv_id is None or dmarc.passes(mail, self.authserv_id):
            return True
        if self.owner in (None, mail.sender):
            why = f"it has no DMARC pass from {self.authserv_id}"
            log.warning("channel %s: ignored mail from %r: %s", link.name, mail.sender[:100], why)
            if CHAT_ID.match(mail.parent or ""):  # likely the owner, with a wrong authserv_id
                await link.unreadable(f"a reply was ignored, since {why}")
        return False

    def _words(self, mail: Mail) -> tuple[str, str, str]:
        """The owner's new words, what came with them, and the words of others."""
        cut = quoting.cut(mail.text, us=[self.sender, NAME])
        is_reply, is_forward = CHAT_ID.match(mail.parent or ""), FORWARD.match(mail.subject)
        others = [cut.forwarded, mail.enclosed, "" if is_reply else cut.quoted]
        text, outside = cut.new, "\n\n".join(filter(None, others))
        if is_forward and not (outside or is_reply):  # nothing shows where the owner's words end
            text, outside = "", f"Subject: {mail.subject}\n\n{mail.text}"
        elif not (text or outside or mail.references):
            text = mail.subject
        return text, f"{mail.subject}\n{cut.quoted}", outside


def _exactly(html: str) -> str:
    """HTML would close up the blanks in a call's arguments."""
    return '<div style="white-space: pre-wrap">' + html.replace("<br>\n", "<br>") + "</div>"


async def _remember(link: Link, thread: str, subject: str, ids: list[str]) -> None:
    """What the next mail in a thread needs: its first subject, and the ids up to its latest."""
    known = await link.recall(f"thread:{thread}") or {"subject": subject}
    await link.keep(f"thread:{thread}", known | {"ids": trimmed(ids)})
    if ids:
        await link.keep(f"in:{ids[-1]}", thread)


async def _ready(content: bytes) -> bytes:
    return content


async def _too_large(stored: Stored) -> bytes:
    raise Rejected(f"only the mail's headers were read: {stored.left_out}")
