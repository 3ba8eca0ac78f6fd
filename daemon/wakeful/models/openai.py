"""OpenAI's chat API, as OpenAI, OpenRouter, DeepSeek, Ollama, vLLM and llama.cpp speak it."""

import asyncio
import json
import re
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

import aiohttp

from wakeful.core.config import ModelConfig
from wakeful.core.conversation import (
    Call,
    Json,
    Media,
    ModelTurn,
    Observation,
    Reply,
    Request,
    Stop,
    Usage,
)
from wakeful.core.text import compact, nearest
from wakeful.models import names, wire
from wakeful.models.endpoint import CONNECT_TIMEOUT_S, KEEP_ALIVE_S, Endpoint, api_root, is_private
from wakeful.models.prices import find_tariff, find_window

STOPS: dict[str, Stop] = {
    "stop": "calls",  # Local servers say this of a turn with calls too.
    "tool_calls": "calls",
    "length": "cut",
    "content_filter": "refused",
}
FAILED = ("error", "abort", "insufficient_system_resource")
REASONING = ("reasoning_content", "reasoning")
NOT_SENT = (
    aiohttp.ClientConnectorError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.ClientHttpProxyError,
    aiohttp.InvalidURL,
)


class Adapter:
    """Override `body` to change what is asked of a server."""

    def __init__(self, settings: ModelConfig) -> None:
        self.settings = settings
        self.endpoint = Endpoint(settings)
        self.window = find_window(settings)
        self.takes = names.takes(settings.model)
        self._tariff = find_tariff(settings)
        self._session: aiohttp.ClientSession | None = None

    def usd(self, usage: Usage) -> float:
        return self._tariff(usage)

    async def reply(self, request: Request) -> Reply:
        body, draft = wire.encode(self.body(request)), Draft()
        async with self._request("POST", "chat/completions", body) as response:
            async for chunk in chunks(response):
                if error := chunk.get("error"):
                    raise self.endpoint.interrupted(_status(error), chunk, draft.began)
                draft.add(chunk)
            return draft.reply()

    async def probe(self) -> str:
        async with self._request("GET", "models") as response:
            listed = [model["id"] for model in json.loads(await response.read())["data"] or ()]
        host, model = self.endpoint.host, self.settings.model
        if model in listed or f"{model}:latest" in listed:
            return f"{host} answers and has {model}"
        # Not an error: servers also take aliases, and some take any name.
        return f"{host} answers, but does not list {model!r}{nearest(model, listed)}"

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    def body(self, request: Request) -> dict[str, Json]:
        model, effort = self.settings.model, self.settings.effort
        gpt = re.match(r"gpt-(\d)(?:\.(\d+))?(?!\d)", model)
        version = (int(gpt[1]), int(gpt[2] or 0)) if gpt else (0, 0)
        if request.tools and version >= (5, 4):
            effort = "none"  # On this API these models take tools or reason, not both.
        # OpenAI's reasoning models refuse the old name, and other servers ignore the new one.
        renamed = version >= (5, 0) or re.match(r"o\d", model) or not self.settings.base_url
        body = {
            "model": model,
            "max_completion_tokens" if renamed else "max_tokens": request.max_tokens,
            "stream": True,
            "stream_options": {"include_usage": True},
            "reasoning_effort": effort,
            "tools": [{"type": "function", "function": tool} for tool in request.tools],
            "messages": _messages(request),
        }
        return {key: value for key, value in body.items() if value}

    @asynccontextmanager
    async def _request(
        self, method: str, path: str, body: bytes | None = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        self._session = self._session or self._connect()
        try:
            # The session's read timeout does not cover a server that never takes the body.
            async with asyncio.timeout(CONNECT_TIMEOUT_S + self.settings.timeout.total_seconds()):
                response = await self._session.request(
                    method, path, data=body, allow_redirects=False
                )
            async with response:
                if response.status >= 300:
                    error = await _error(response)
                    raise self.endpoint.refusal(response.status, error, response.headers)
                yield response
        except NOT_SENT as error:
            raise self.endpoint.unreachable(error) from error
        except (aiohttp.ClientError, OSError, *wire.MALFORMED) as error:
            raise self.endpoint.broken(error) from error

    def _connect(self) -> aiohttp.ClientSession:
        url, key = self.endpoint.url, self.endpoint.key
        if is_private(url):
            # llama.cpp drops kept connections unannounced, and nearby a new one costs little.
            connector = aiohttp.TCPConnector(limit=0, force_close=True)
        else:
            connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEP_ALIVE_S)
        silence_s = self.settings.timeout.total_seconds()
        return aiohttp.ClientSession(
            f"{api_root(url)}/",
            connector=connector,
            proxy=self.endpoint.proxy,
            timeout=aiohttp.ClientTimeout(connect=CONNECT_TIMEOUT_S, sock_read=silence_s),
            headers={"Content-Type": "application/json"}
            | ({"Authorization": f"Bearer {key}"} if key else {}),
        )


def _messages(request: Request) -> list[Json]:
    messages: list[Json] = []
    if request.system.strip():
        messages.append({"role": "system", "content": request.system})
    for turn in request.turns:
        if isinstance(turn, ModelTurn):
            if isinstance(turn.wire, list):  # from the Responses API, under another model's name
                messages.append(_message(turn.text, turn.calls))
            elif turn.wire:
                messages.append(turn.wire)
            continue
        for observation in turn.observations:
            text = outcome(observation)
            messages.append(
                {"role": "tool", "tool_call_id": observation.call["id"], "content": text}
            )
        # A tool's message holds only text, so what it shows follows in the user's name.
        for observation in turn.observations:
            if observation.media:
                label = f"Part of the result of {observation.call['id']}, not the user's words:"
                content = [{"type": "text", "text": label}, *map(_shown, observation.media)]
                messages.append({"role": "user", "content": content})
        if texts := wire.texts(turn):
            messages.append({"role": "user", "content": "\n\n".join(texts)})
    return messages


def _message(text: str, calls: Sequence[Call]) -> Json:
    proposed = {"tool_calls": [_echoed(call) for call in calls]} if calls else {}
    return {"role": "assistant", "content": text, **proposed}


def outcome(observation: Observation) -> str:
    return ("Error: " if observation.is_error else "") + wire.result(observation)


def _shown(media: Media) -> Json:
    url = wire.data_url(media)
    if media["type"] == names.PDF:
        return {"type": "file", "file": {"filename": "file.pdf", "file_data": url}}
    return {"type": "image_url", "image_url": {"url": url}}


async def _error(response: aiohttp.ClientResponse) -> Json:
    """The status has said enough, so a body that breaks off or is not JSON is no new failure."""
    text = ""
    with suppress(aiohttp.ClientError, ValueError):
        text = await response.text(errors="replace")
        return json.loads(text)
    return text


def _status(error: Json) -> int:
    """OpenRouter and llama.cpp give the status of an error inside a 200 as its code."""
    code = error.get("code") if isinstance(error, dict) else None
    return code if isinstance(code, int) and 400 <= code < 600 else 500


async def chunks(response: aiohttp.ClientResponse) -> AsyncIterator[Json]:
    if response.content_type == "application/json":
        yield _as_chunk(json.loads(await response.read()))
        return
    # Split here, since one line can hold a whole file and aiohttp limits a line's length.
    rest = b""
    async for received in response.content.iter_any():
        *lines, rest = (rest + received).split(b"\n")
        for line in lines:
            field, _, data = line.partition(b":")
            if field == b"data" and data.strip() not in (b"", b"[DONE]"):
                yield json.loads(data.decode(errors="replace"))


def _as_chunk(answer: Json) -> Json:
    """An answer that was not streamed is a stream of one chunk."""
    for choice in answer.get("choices") or ():
        choice["delta"] = choice["message"]
        choice["finish_reason"] = choice.get("finish_reason") or "stop"
        for index, call in enumerate(choice["delta"].get("tool_calls") or ()):
            call["index"] = index
    return answer


@dataclass
class PartialCall:
    id: str = ""
    name: str = ""
    arguments: str = ""

    def is_followed_by(self, part: "PartialCall") -> bool:
        """Some servers give every call the same index, or none."""
        if not (self.name and part.name):
            return False
        if part.id and part.id != self.id:
            return True
        with suppress(ValueError):
            json.loads(self.arguments)
            return bool(part.arguments)
        return False


class Draft:
    """A reply, put together from the chunks of its stream."""

    def __init__(self) -> None:
        self._pieces: dict[str, list[str]] = defaultdict(list)
        self._calls: list[PartialCall] = []
        self._call_at: dict[int | None, PartialCall] = {}
        self._details: list[Json] = []
        self._usage: Json = {}
        self._reason: str | None = None

    @property
    def began(self) -> bool:
        return bool(self._calls or self._details or any(map(any, self._pieces.values())))

    def add(self, chunk: Json) -> None:
        self._usage = chunk.get("usage") or self._usage
        for choice in chunk.get("choices") or ():
            self._reason = choice.get("finish_reason") or self._reason
            delta = choice.get("delta") or {}
            for key in ("content", "refusal", *REASONING):
                if delta.get(key) is not None:
                    self._pieces[key].append(delta[key])
            for call in delta.get("tool_calls") or ():
                self._add_call(call)
            for detail in delta.get("reasoning_details") or ():
                self._add_detail(detail)

    def _add_call(self, delta: Json) -> None:
        function = delta.get("function") or {}
        arguments = function.get("arguments") or ""
        part = PartialCall(
            str(delta.get("id") or ""),
            str(function.get("name") or ""),
            arguments if isinstance(arguments, str) else compact(arguments),
        )
        call = self._call_at.get(delta.get("index"))
        if call is None or call.is_followed_by(part):
            self._call_at[delta.get("index")] = part
            self._calls.append(part)
        else:
            call.id, call.name = call.id or part.id, call.name or part.name
            call.arguments += part.arguments

    def _add_detail(self, detail: Json) -> None:
        """OpenRouter streams a signed thought in pieces, and wants it back whole."""
        last = self._details[-1] if self._details else {}
        key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail.get("type"))
        if key and all(last.get(same) == detail.get(same) for same in ("type", "index")):
            joined = (last.get(key) or "") + (detail.get(key) or "")
            last |= {name: value for name, value in detail.items() if value} | {key: joined}
        else:
            self._details.append(detail)

    def reply(self) -> Reply:
        if not self._reason or self._reason in FAILED:
            raise ValueError(f"the stream ended early ({self._reason or 'no reason given'})")
        said = wire.mend({key: "".join(pieces) for key, pieces in self._pieces.items()})
        text = said.get("refusal") or said.get("content", "")
        reason = "content_filter" if said.get("refusal") else self._reason
        stop = wire.settle(STOPS.get(reason), bool(self._calls))
        proposed = self._calls if stop == "calls" else []
        calls = wire.read_calls((call.id, call.name, call.arguments) for call in proposed)

        message = _message(text, calls) | {key: said[key] for key in REASONING if key in said}
        if self._details and stop != "cut":
            message["reasoning_details"] = wire.mend(self._details)
        sendable = calls or (stop in ("done", "cut") and text.strip())
        return Reply(stop, text, calls, message if sendable else None, self._tokens())

    def _tokens(self) -> Usage | None:
        counts = self._usage
        details = counts.get("prompt_tokens_details") or {}
        details["cached_tokens"] = details.get("cached_tokens") or counts.get(
            "prompt_cache_hit_tokens"
        )
        return usage_of(counts.get("prompt_tokens"), counts.get("completion_tokens"), details)


def usage_of(prompt: int | None, output: int | None, details: Json) -> Usage | None:
    if not prompt or output is None:
        return None
    read, written = (
        (details or {}).get(key) or 0 for key in ("cached_tokens", "cache_write_tokens")
    )
    if not all(0 <= count < 2**32 for count in (prompt, output, read, written)):
        return None  # charged in full: a count below zero would add to the budget
    fresh = max(0, prompt - read - written)
    return Usage(input=fresh, output=int(output), cache_read=read, cache_write=written)


def _echoed(call: Call) -> Json:
    return {"id": call["id"], "type": "function", "function": function_of(call)}


def function_of(call: Call) -> Json:
    # A name that the model made up must not spoil every later request.
    name = re.sub(r"[^a-zA-Z0-9_-]", "_", call["name"])[:64] or "_"
    return {"name": name, "arguments": compact(wire.echoed_args(call))}
