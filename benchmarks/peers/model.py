"""The one stand-in for Anthropic's API that all three agents talk to. It answers at once."""

import json
import secrets
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass

from aiohttp import web

NAME, PORT = "claude-sonnet-4-5", 18080
URL = f"http://127.0.0.1:{PORT}"


@dataclass
class Exchange:
    body: bytes
    is_step: bool
    """False for what an agent asks besides the task, such as a title or a review."""
    came_at: float
    left_at: float


class Model:
    """It has each of `paths` read, one a step, and then ends the task."""

    def __init__(self, paths):
        self.paths, self.exchanges = paths, []

    @property
    def steps(self):
        return [exchange for exchange in self.exchanges if exchange.is_step]

    async def answer(self, request):
        came_at, raw = time.monotonic(), await request.read()
        asked, done = json.loads(raw), len(self.steps)
        is_step = bool(asked.get("tools")) and done <= len(self.paths)
        if request.path.endswith("/chat/completions"):
            choice = {"message": {"role": "assistant", "content": "Notes"}}
            response = web.json_response({"choices": [choice]})
        else:
            path = self.paths[done] if is_step and done < len(self.paths) else None
            response = _reply(asked, path, len(raw) // 4)
        self.exchanges.append(Exchange(raw, is_step, came_at, time.monotonic()))
        return response


def _reply(asked, path, tokens):
    usage, id = {"input_tokens": tokens, "output_tokens": 10}, secrets.token_hex(12)
    head = {"id": f"msg_{id}", "type": "message", "role": "assistant", "model": asked["model"]}
    stop = {"stop_reason": "tool_use" if path else "end_turn", "stop_sequence": None}
    if path:
        start = {"type": "tool_use", "id": f"toolu_{id}", "name": "read_file", "input": {}}
        rest = {"input": {"path": path}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(rest["input"])}
    else:
        start, rest = {"type": "text", "text": ""}, {"text": "Done."}
        delta = {"type": "text_delta", **rest}
    if not asked.get("stream"):
        return web.json_response({**head, **stop, "content": [start | rest], "usage": usage})
    events = {
        "message_start": {"message": {**head, "content": [], "usage": usage}},
        "content_block_start": {"index": 0, "content_block": start},
        "content_block_delta": {"index": 0, "delta": delta},
        "content_block_stop": {"index": 0},
        "message_delta": {"delta": stop, "usage": {"output_tokens": 10}},
        "message_stop": {},
    }
    frames = (f"event: {k}\ndata: {json.dumps({'type': k, **v})}\n\n" for k, v in events.items())
    return web.Response(text="".join(frames), content_type="text/event-stream")


@asynccontextmanager
async def serving(paths=()):
    model, app = Model(paths), web.Application(client_max_size=2**26)
    app.router.add_post("/{path:.*(messages|chat/completions)}", model.answer)
    runner = web.AppRunner(app, shutdown_timeout=0.1, handler_cancellation=True)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", PORT).start()
        yield model
    finally:
        await runner.cleanup()
