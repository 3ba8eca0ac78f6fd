"""Wakes on a POST to /hooks/<name>, once its signature has been checked."""

import asyncio
import hmac
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Literal, Self, cast
from urllib.parse import parse_qs

from pydantic import model_validator

from wakeful.plugin import Event, File, Json, Rejected, Secret, Source, Trigger, parse_json

if TYPE_CHECKING:
    from aiohttp import web

TOLERANCE_S = 300
LARGE_BYTES = 2**18  # work on a larger body leaves the event loop
MOST_FIELDS = 10_000
ID_HEADERS = ("X-GitHub-Delivery", "webhook-id", "Idempotency-Key", "X-Gitlab-Event-UUID")
ID_FIELDS = {"stripe": "id", "slack": "event_id"}


class Headers(dict[str, str]):
    """So that an expression may spell a header in any case."""

    def __missing__(self, name: str) -> str:
        if name.lower() not in self:
            raise KeyError(name)
        return self[name.lower()]


class Webhook(Trigger):
    signature: Literal["github", "stripe", "slack", "standard", "gitlab", "bearer", "none"] = (
        "bearer"
    )
    """How the sender proves that it knows the secret."""
    secret: Secret | None = None

    @model_validator(mode="after")
    def _has_secret(self) -> Self:
        if self.secret is None and self.signature != "none":
            raise ValueError('give it a secret, or signature = "none" to let anyone call it')
        if self.secret is not None and self.signature == "none":
            raise ValueError('with signature = "none" the secret would not be checked')
        if self.signature == "standard":
            _standard_is_signed(self.secret or "", {}, b"")
        return self

    async def receive(self, request: "web.Request", source: Source) -> "web.Response":
        from aiohttp import web

        body, headers = await request.read(), request.headers

        def read() -> tuple[Json, list[File]]:
            if not self._is_signed(headers, body, source.clock.now()):
                text = f"the {self.signature} signature is missing, wrong or too old"
                raise web.HTTPUnauthorized(text=text)
            if request.content_type == "multipart/form-data":
                return _multipart(body, headers["Content-Type"])
            return _payload(body, request.content_type, request.charset), []

        payload, files = await asyncio.to_thread(read) if len(body) > LARGE_BYTES else read()
        fields = payload if isinstance(payload, dict) else {}
        if self.signature == "slack" and fields.get("type") == "url_verification":
            return web.json_response({"challenge": fields.get("challenge")})
        about = headers.get("X-GitHub-Event") or headers.get("X-Gitlab-Event") or ""
        if about == "ping":
            return web.json_response({"status": "ignored"}, status=202)
        ids = (fields.get(ID_FIELDS.get(self.signature)), *map(headers.get, ID_HEADERS))
        if self.signature == "standard":
            ids = (headers["webhook-id"],)  # the one that is signed
        id = next((ascii(id) for id in ids if id), None)
        named = Headers((name.lower(), _text(value)) for name, value in headers.items())
        status = await source.emit(
            Event(payload, id, _text(about), {"headers": named}, files=files)
        )
        return web.json_response({"status": status}, status=202)

    async def probe(self, source: Source) -> str:
        return f"takes POST /hooks/{source.name}, signature {self.signature}"

    def _is_signed(self, headers: Mapping[str, str], body: bytes, now: float) -> bool:
        secret = self.secret or ""

        def mac(prefix: str = "") -> str:
            return hmac.digest(secret.encode(), prefix.encode() + body, "sha256").hex()

        def is_fresh(stamp: str) -> bool:
            return stamp.isascii() and stamp.isdigit() and abs(now - float(stamp)) <= TOLERANCE_S

        match self.signature:
            case "none":
                return True
            case "bearer":
                scheme, _, token = headers.get("Authorization", "").partition(" ")
                return scheme.lower() == "bearer" and _same(token, secret)
            case "github":
                return _same(headers.get("X-Hub-Signature-256", ""), f"sha256={mac()}")
            case "slack":
                stamp, given = (
                    headers.get("X-Slack-Request-Timestamp", ""),
                    headers.get("X-Slack-Signature", ""),
                )
                return is_fresh(stamp) and _same(given, f"v0={mac(f'v0:{stamp}:')}")
            case "stripe":
                parts = [
                    p.strip().partition("=") for p in headers.get("Stripe-Signature", "").split(",")
                ]
                stamp = next((value for key, _, value in parts if key == "t"), "")
                expected = mac(f"{stamp}.") if is_fresh(stamp) else None
                return any(expected and key == "v1" and _same(v, expected) for key, _, v in parts)
            case "gitlab" if not (secret.startswith("whsec_") and "webhook-signature" in headers):
                return _same(headers.get("X-Gitlab-Token", ""), secret)
            case "standard" | "gitlab":
                return _standard_is_signed(secret, headers, body)


def _standard_is_signed(secret: str, headers: Mapping[str, str], body: bytes) -> bool:
    import standardwebhooks.webhooks as standard

    try:
        checker = standard.Webhook(secret)
    except (ValueError, standard.EmptyWebhookSecretError) as error:
        raise ValueError("the secret should be whsec_ and then base64") from error
    try:
        checker.verify(body, dict(headers), json_parse=False)
    except (standard.WebhookVerificationError, UnicodeError):
        return False
    return True


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())


def _text(header: str) -> str:
    return header if header.isascii() else header.encode(errors="replace").decode()


def _fields(form: Mapping[str, list[str]]) -> Json:
    return {key: values[0] if len(values) == 1 else values for key, values in form.items()}


def _multipart(body: bytes, content_type: str) -> tuple[Json, list[File]]:
    from email import message_from_bytes, policy

    if body.count(b"\r\n--") > MOST_FIELDS:
        raise Rejected(f"the form has over {MOST_FIELDS:,} fields")
    head = f"Content-Type: {_text(content_type)}\r\n\r\n".encode()
    form: dict[str, list[str]] = {}
    files = []
    for part in message_from_bytes(head + body, policy=policy.HTTP).iter_parts():
        content = cast(bytes, part.get_payload(decode=True) or b"")
        if name := part.get_filename():
            files.append(File(name, content))
        else:
            key = str(part.get_param("name", "", header="Content-Disposition"))
            form.setdefault(key, []).append(content.decode(errors="replace"))
    if not (form or files):
        raise Rejected("cannot read the body: the form has no parts")
    return _fields(form), files


def _payload(body: bytes, content_type: str, charset: str | None) -> Json:
    """JSON, a form or text. `curl -d` calls everything a form, so the body has the last word."""
    try:
        text = _text(body.decode(charset or "utf-8-sig", errors="replace"))  # UTF-7 has surrogates
        is_form = content_type == "application/x-www-form-urlencoded"
        if content_type.endswith("json") and text.strip():
            return parse_json(text)
        if text.lstrip().startswith(("{", "[")):
            with suppress(ValueError):
                return parse_json(text)
        if not is_form or "=" not in text.split(" ", 1)[0]:
            return text
        form = parse_qs(text, keep_blank_values=True, max_num_fields=MOST_FIELDS)
        if list(form) == ["payload"] and form["payload"][0].startswith("{"):
            return parse_json(form["payload"][0])  # as GitHub and Slack wrap it
        return _fields(form)
    except (ValueError, LookupError) as error:
        raise Rejected(f"cannot read the body: {error}") from error
