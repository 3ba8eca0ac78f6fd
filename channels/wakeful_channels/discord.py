"""A Discord bot, by its gateway, so that it needs no public address."""

import asyncio
import json
import re
import sys
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar

from wakeful.plugin import (
    Attachment,
    Blocked,
    Chat,
    Id,
    Incoming,
    Json,
    Link,
    Message,
    Rejected,
    Response,
    Secret,
    Unavailable,
    Uncertain,
    Url,
    http_error,
    markdown,
    utf16_units,
)

if TYPE_CHECKING:
    from aiohttp import ClientWebSocketResponse as Socket

EVENT, HEARTBEAT, IDENTIFY, RECONNECT, INVALID_SESSION, HEARTBEAT_ACK = 0, 1, 2, 7, 9, 11
GUILD_MESSAGES, DIRECT_MESSAGES, MESSAGE_CONTENT = 1 << 9, 1 << 12, 1 << 15  # intents
NO_EMBEDS, EPHEMERAL, SILENT = 1 << 2, 1 << 6, 1 << 12  # a message's flags
MAY_READ_CONTENT = 1 << 18 | 1 << 19  # an application's flags
ORDINARY, REPLY = 0, 19  # a message's types
EPOCH_S = 1420070400  # an id is the milliseconds since then, and 22 more bits
SPARE_LOGINS = 20
NEW_TOKEN = "reset the token on the application's Bot page"
NO_INTENT = "turn on Message Content Intent on the application's Bot page"
FIXES = {  # by the code of an error, or of a closed connection
    4004: NEW_TOKEN,
    **dict.fromkeys(range(4010, 4014), "Discord refuses this way of connecting; upgrade wakeful"),
    4014: NO_INTENT,
    10003: "set `chat` to the id of a channel",
    10013: "set `owner` to your user id",
    50033: "set `owner` to your user id",
    50001: "let the bot see that channel",
    50013: "let the bot send messages, attach files and read the history there",
    50007: "share a server with the bot, and allow direct messages from it",
    50278: "share a server with the bot",
}
URL = re.compile(r"""(https?://[^\s<>]*[^\s<>.,:;!?"')\]])""")
MARKUP = re.compile(r"[\\*_~`|<\[]|:(?=//|[\w+-]+:)|^ *\d+\.|^ *[#>+-]", re.MULTILINE)


def _escape(text: str) -> str:
    return MARKUP.sub(lambda found: f"{found[0][:-1]}\\{found[0][-1]}", text)


def _text(node: markdown.Node, text: str) -> str:
    """A backslash in an address would become part of it."""
    return "".join(f"<{s}>" if at % 2 else _escape(s) for at, s in enumerate(URL.split(text)))


def _link(node: markdown.Node, text: str) -> str:
    url = str(node.attrs["href"]).replace(")", "%29")
    if node.markup == "autolink" or not url.startswith(("http:", "https:")):
        return text
    is_maskable = text and "://" not in text and "]" not in text
    return f"[{text}](<{url}>)" if is_maskable else f"{text} (<{url}>)"


def _code(text: str) -> str:
    """Nothing can be escaped in code, so a run of backticks is broken up."""
    return re.sub(r"`(?=`)", "`\u200b", text)


def _pre(node: markdown.Node, text: str) -> str:
    language = node.info if node.info.isascii() and node.info.isalnum() else ""
    return f"```{language}\n{_code(text.rstrip())}\n```"


DIALECT: markdown.Dialect = {
    "text": _text,
    "code_inline": lambda node, text: f"`` {_code(text)} ``" if "`" in text else f"`{text}`",
    "fence": _pre,
    "code_block": _pre,
    "link": _link,
    "heading": lambda node, text: f"### {text}",
    "strong": lambda node, text: f"**{text}**",
    "em": lambda node, text: f"*{text}*",
    "s": lambda node, text: f"~~{text}~~",
}


def _content(message: Message) -> str:
    return _escape(message.text) if message.is_plain else markdown.convert(message.text, DIALECT)


def _fields(message: Message) -> dict[str, Json]:
    rows = [
        [{"type": 2, "style": 2, "label": b.label, "custom_id": b.data} for b in row]
        for row in message.buttons
    ]
    return {
        "content": _content(message),
        "components": [{"type": 1, "components": row} for row in rows],
        "allowed_mentions": {"parse": []},
        "flags": NO_EMBEDS | (SILENT if message.kind == "progress" else 0),
    }


def _failure(response: Response) -> Exception:
    is_json = response.headers.get("Content-Type", "").startswith("application/json")
    answer: Json = response.json() if is_json else {"message": "no reason given"}
    cause = f"Discord says: {answer.get('message')}"
    if fix := NEW_TOKEN if response.status == 401 else FIXES.get(answer.get("code")):
        return Blocked(f"{cause}; {fix}")
    error = http_error(response.status, cause, response.headers)
    if response.status == 429 and isinstance(error, Unavailable):
        error.retry_after_s = answer.get("retry_after", error.retry_after_s)
    return error


async def _fetch(url: str, link: Link) -> bytes:
    """The address is signed, and needs no token."""
    return (await link.http.request("GET", url, timeout_s=120)).checked().body


class Gateway:
    """One connection. It is never resumed: the history has what was missed, for longer."""

    def __init__(self, socket: "Socket") -> None:
        self._socket, self._sequence, self.beat_s = socket, None, 15.0

    async def say(self, op: int, data: Json) -> None:
        await self._socket.send_json({"op": op, "d": data})

    async def keep_beating(self) -> None:
        with suppress(ConnectionError):  # the reader finds that out too
            while True:
                await asyncio.sleep(self.beat_s)
                await self.say(HEARTBEAT, self._sequence)

    async def next(self) -> Json:
        from aiohttp import WSMsgType

        try:
            frame = await self._socket.receive(timeout=2 * self.beat_s)
        except TimeoutError:
            raise Unavailable("Discord's gateway has stopped answering") from None
        if frame.type != WSMsgType.TEXT:
            code = frame.data if frame.type == WSMsgType.CLOSE else 1006
            cause = f"Discord closed the connection with code {code}"
            raise Blocked(f"{cause}; {FIXES[code]}") if code in FIXES else Unavailable(cause)
        payload = frame.json()
        self._sequence = payload.get("s") or self._sequence
        if payload["op"] == HEARTBEAT:
            await self.say(HEARTBEAT, self._sequence)
        if payload["op"] in (RECONNECT, INVALID_SESSION):
            raise Unavailable("Discord asks for a new connection")
        return payload


class Discord(Chat):
    token: Secret
    """The bot's token."""
    chat: Id | None = None
    """The id of a server's channel to talk in, in place of direct messages."""
    base_url: Url = "https://discord.com"

    limit: ClassVar[int] = 2000
    has_buttons: ClassVar[bool] = True
    takes_files: ClassVar[bool] = True

    def size(self, message: Message) -> int:
        return utf16_units(_content(message))

    async def send(self, message: Message, link: Link) -> str:
        from aiohttp import FormData

        # The nonce makes a retry harmless, but only for a few minutes: hence not `idempotent`.
        fields = _fields(message) | {"nonce": message.id, "enforce_nonce": True}
        options: dict[str, Any] = {"json": fields}
        if message.files:
            form = FormData({"payload_json": json.dumps(fields)}, quote_fields=False)
            form.add_field("files[0]", message.files[0].content, filename=message.files[0].name)
            options = {"data": form, "timeout_s": 110}
        path = f"channels/{await self._chat(link)}/messages"
        return str((await self._call(link, "POST", path, **options))["id"])

    async def edit(self, ref: str, message: Message, link: Link) -> None:
        path = f"channels/{await self._chat(link)}/messages/{ref}"
        await self._call(link, "PATCH", path, json=_fields(message) | {"flags": NO_EMBEDS})

    async def typing(self, link: Link) -> None:
        await self._call(link, "POST", f"channels/{await self._chat(link)}/typing")

    async def listen(self, link: Link) -> None:
        from aiohttp import ClientWSTimeout

        now = int((link.clock.now() - EPOCH_S) * 1000) << 22
        if await link.recall("snowflake") is None:
            await link.keep("snowflake", str(now))
        url = await self._gateway(link)
        async with asyncio.timeout(30):
            socket = await link.http.session.ws_connect(
                url, params={"v": 10, "encoding": "json"}, timeout=ClientWSTimeout(ws_close=2)
            )
        async with socket:
            gateway = Gateway(socket)
            gateway.beat_s = (await gateway.next())["d"]["heartbeat_interval"] / 1000
            intents = GUILD_MESSAGES | MESSAGE_CONTENT if self.chat else DIRECT_MESSAGES
            client = {"os": sys.platform, "browser": "wakeful", "device": "wakeful"}
            await gateway.say(
                IDENTIFY, {"token": self.token, "intents": intents, "properties": client}
            )
            beating = asyncio.create_task(gateway.keep_beating())
            try:
                while True:
                    payload = await gateway.next()
                    if payload["op"] == EVENT:
                        await self._take(payload["t"], payload["d"], link)
                    if payload["op"] in (EVENT, HEARTBEAT_ACK):
                        link.alive()
            finally:
                beating.cancel()

    async def probe(self, link: Link) -> str:
        bot = await self._call(link, "GET", "users/@me")
        await self._gateway(link)
        if self.chat:
            application = await self._call(link, "GET", "applications/@me")
            if not application.get("flags", 0) & MAY_READ_CONTENT:
                raise Blocked(f"it cannot read what is written in a server; {NO_INTENT}")
        await self._call(link, "GET", f"channels/{await self._chat(link)}")
        return f"{bot['username']} is logged in, and has found its chat"

    async def _gateway(self, link: Link) -> str:
        answer = await self._call(link, "GET", "gateway/bot")
        if answer["session_start_limit"]["remaining"] < SPARE_LOGINS:
            raise Blocked(
                "the bot has nearly used up today's logins, and Discord would then revoke its "
                "token; is another program using it?"
            )
        return str(answer["url"])

    async def _take(self, event: str, data: Json, link: Link) -> None:
        match event:
            case "READY":  # only now, so that nothing falls between the history and the gateway
                await self._catch_up(link)
            case "MESSAGE_CREATE":
                if data["channel_id"] == self.chat or not (self.chat or "guild_id" in data):
                    await self._hear(data, link)
            case "INTERACTION_CREATE" if "custom_id" in data.get("data", {}):
                user = data.get("member", data)["user"]
                words = await link.press(user["id"], data["data"]["custom_id"])
                path = f"interactions/{data['id']}/{data['token']}/callback"
                answer = {"type": 4, "data": {"content": words, "flags": EPHEMERAL}}
                with suppress(Rejected, Unavailable):  # the press has counted either way
                    await self._call(link, "POST", path, json=answer)

    async def _catch_up(self, link: Link) -> None:
        try:
            await link.owner()
        except Blocked:  # until it is paired there is no chat to read
            return
        path, after = f"channels/{await self._chat(link)}/messages", await link.recall("snowflake")
        while page := await self._call(link, "GET", path, params={"after": after, "limit": 100}):
            for sent in sorted(page, key=lambda sent: int(sent["id"])):
                await self._hear(sent, link)
            await link.keep("snowflake", after := sent["id"])

    async def _hear(self, sent: Json, link: Link) -> None:
        if sent["author"].get("bot") or sent["type"] not in (ORDINARY, REPLY):
            return
        forwarded = [snapshot["message"] for snapshot in sent.get("message_snapshots", [])]
        replied = sent.get("message_reference", {}) if sent["type"] == REPLY else {}
        incoming = Incoming(
            id=sent["id"],
            sender=sent["author"]["id"],
            written_at=EPOCH_S + (int(sent["id"]) >> 22) / 1000,
            text=sent["content"],
            outside="\n\n".join(each["content"] for each in forwarded),
            reply_to=replied.get("message_id"),
            files=[
                Attachment(
                    file["filename"],
                    partial(_fetch, file["url"], link),
                    is_own_voice="waveform" in file and each is sent,
                )
                for each in (sent, *forwarded)
                for file in each.get("attachments", [])
            ],
        )
        await link.hear(incoming)
        await link.keep("snowflake", sent["id"])

    @cached_property
    def _direct(self) -> dict[str, str]:
        return {}

    async def _chat(self, link: Link) -> str:
        if self.chat:
            return self.chat
        if (owner := (await link.owner()).id) not in self._direct:
            try:
                to = {"recipient_id": owner}
                opened = await self._call(link, "POST", "users/@me/channels", json=to)
            except Rejected as error:
                raise Blocked(f"{error}; {FIXES[10013]}") from error
            except Uncertain as error:  # no message has left yet
                raise Unavailable(str(error)) from error
            self._direct[owner] = opened["id"]
        return self._direct[owner]

    async def _call(self, link: Link, method: str, path: str, **options: Any) -> Json:
        url = f"{self.base_url.rstrip('/')}/api/v10/{path}"
        # Discord's firewall may turn away a User-Agent of any other form.
        headers = {"Authorization": f"Bot {self.token}", "User-Agent": "DiscordBot (wakeful, 1)"}
        response = await link.http.request(method, url, headers=headers, **options)
        if response.status >= 300:
            raise _failure(response)
        return response.json() if response.body else None
