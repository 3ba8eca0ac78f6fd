"""A home with a daemon in it, and the world around it: a model, a shop and the owner's channel."""

import asyncio
import inspect
import json
import os
import socket
import sys
import textwrap
import time
from dataclasses import dataclass
from datetime import datetime

import aiohttp
from aiohttp import web

from wakeful.core.clock import Clock
from wakeful.daemon import Daemon
from wakeful.home.folder import Home
from wakeful.home.loading import load

TOKEN = "token-of-the-tests"
ENDED = ("done", "failed", "stopped")
BASE = """
[http]
{http}
token = "{token}"

[models.main]
provider = "{provider}"
model = "claude-sonnet-5-6"
api_key = "{key}"
base_url = "{model}"
price = {{ input = 2.0, output = 10.0 }}
{main}
"""
OPS = """
[channels.ops]
type = "webhook"
url = "WORLD/messages"
"""
HOOK = """
[triggers.hook]
type = "webhook"
signature = "none"
prompt = "Deal with this."
"""
SAY = """
[triggers.say]
type = "webhook"
signature = "none"
message = "{{ payload.text }}"
"""
SHOP = """
[tools.refund]
description = "Refund an order."
parameters = { type = "object", properties = { order = { type = "string" } }, required = ["order"] }
url = "WORLD/refund"

[tools.lookup]
description = "Look up an order."
parameters = { type = "object", properties = { order = { type = "string" } } }
url = "WORLD/lookup"
risk = "low"
"""


async def until(condition, timeout=40):
    """Wait for a condition, and return its value."""
    deadline = time.monotonic() + timeout
    while True:
        value = condition()
        if value := await value if inspect.isawaitable(value) else value:
            return value
        assert time.monotonic() < deadline, f"never came true: {inspect.getsource(condition)}"
        await asyncio.sleep(0.01)


class MovableClock(Clock):
    """Runs with real time, and can be moved ahead of it."""

    offset = 0.0

    def now(self):
        return time.time() + self.offset

    def advance(self, seconds=0, minutes=0, hours=0, days=0):
        self.offset += seconds + 60 * minutes + 3600 * hours + 86400 * days
        self.ring()

    def set(self, iso):
        self.offset = datetime.fromisoformat(iso).timestamp() - time.time()
        self.ring()


@dataclass
class Hit:
    method: str
    path: str
    url: str
    headers: dict
    body: bytes
    status: int | None = None

    @property
    def json(self):
        return json.loads(self.body)


class World:
    """Records each request. `answers[path]` may give a response, or a function that makes one."""

    def __init__(self):
        self.hits, self.answers, self.port = [], {}, 0

    async def start(self):
        app = web.Application(client_max_size=2**26)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, shutdown_timeout=0.05, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port).start()
        self.port = self._runner.addresses[0][1]
        self.url = f"http://127.0.0.1:{self.port}"

    async def stop(self):
        if self._runner.server:
            await self._runner.cleanup()

    async def _handle(self, request):
        hit = Hit(
            request.method, request.path, request.raw_path, request.headers, await request.read()
        )
        self.hits.append(hit)
        answer = self.answers.get(hit.path, "ok")
        answer = answer(hit) if callable(answer) else answer
        answer = await answer if inspect.isawaitable(answer) else answer
        if answer == "drop":
            request.transport.close()
        if not isinstance(answer, web.Response):
            answer = (
                web.Response(status=answer)
                if isinstance(answer, int)
                else web.Response(text=answer)
            )
        hit.status = answer.status
        return answer

    def at(self, path):
        return [hit for hit in self.hits if hit.path == path]

    def messages(self, kind=None, path="/messages"):
        """What a webhook channel has taken, each id once."""
        taken = {
            hit.json["id"]: hit.json for hit in self.at(path) if hit.status == 200 and hit.body
        }
        return [message for message in taken.values() if kind in (None, message["kind"])]

    def texts(self, kind=None, path="/messages"):
        return [message["text"] for message in self.messages(kind, path)]


async def never(_=None):
    await asyncio.Future()


@dataclass
class Printed:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


def environment(**more):
    kept = {
        k: v for k, v in os.environ.items() if not k.endswith("_API_KEY") and k != "WAKEFUL_HOME"
    }
    return kept | more


async def command(*argv, stdin=b"", env=None, cwd=None):
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *map(str, argv), stdin=pipe, stdout=pipe, stderr=pipe, env=environment(**env or {}), cwd=cwd
    )
    try:
        out, err = await process.communicate(stdin)
    finally:
        if process.returncode is None:
            process.kill()
    return Printed(process.returncode, out.decode(), err.decode())


class Rig:
    """`start` runs the daemon in this process, on a movable clock. `spawn` runs `wakeful serve`."""

    def __init__(self, path, model, world):
        self.home, self.model, self.world = Home(path), model, world
        self.clock = MovableClock()
        self.http = aiohttp.ClientSession()
        self.daemon = self.process = self.public_url = self._held = None
        self.log = path.parent / "daemon.log"
        path.mkdir()

    def go_public(self):
        """Give the daemon a port that lasts across restarts, as its public_url."""
        # Bound and not listening, so that the daemon can have the port and nothing else gets it.
        self._held = socket.socket()
        self._held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._held.bind(("127.0.0.1", 0))
        self.public_url = f"http://127.0.0.1:{self._held.getsockname()[1]}"

    def configure(self, *sections, main="", model=None):
        """WORLD stands for the world's address. `main` adds keys to [models.main].

        No workflow is offered and no embedding model is loaded, unless a section has [learning].
        """
        model = model or self.model
        provider = "openai" if model.url.endswith("/v1") else "anthropic"
        http = 'listen = "127.0.0.1:0"'
        if self.public_url:
            http = f'listen = "{self.public_url[7:]}"\npublic_url = "{self.public_url}"'
        base = BASE.format(
            token=TOKEN, provider=provider, key=model.key, model=model.url, main=main, http=http
        )
        if not any("[learning]" in section for section in sections):
            base += "[learning]\nworkflows = false\nembeddings = false\n"
        text = "\n".join([base, *map(textwrap.dedent, sections)]).replace("WORLD", self.world.url)
        self.home.config.write_text(text)

    async def start(self, *sections, **options):
        if sections or options or not self.home.config.exists():
            self.configure(*sections, **options)
        self.daemon = Daemon(self.home, load(self.home), self.clock)
        self._serving = asyncio.create_task(self.daemon.run())
        await until(lambda: self.daemon.is_ready.is_set() or self._serving.done())
        if self._serving.done():
            self.daemon = None
            await self._serving
        self.url = self.daemon.url

    async def stop(self):
        if self.daemon:
            self.daemon.must_stop.set()
            self.daemon = None
            await self._serving

    async def restart(self):
        await self.stop()
        await self.start()

    async def reload(self, *sections, **options):
        self.configure(*sections, **options)
        await self.api("POST", "reload")

    async def spawn(
        self, *sections, env=None, program=(sys.executable, "-m", "wakeful"), **options
    ):
        if sections or options:
            self.configure(*sections, **options)
        before = self.process and self.process.pid
        with self.log.open("ab") as log:
            argv = [*program, "--home", self.home.path, "serve"]
            self.process = await asyncio.create_subprocess_exec(
                *argv, stderr=log, env=environment(**env or {}), cwd=self.home.path.parent
            )
        # For a moment the lock is held, and still has the address of a daemon that was killed.
        await until(
            lambda: (
                (self.home.daemon() or {}).get("pid") not in (None, before)
                or self.process.returncode is not None
            )
        )
        assert self.process.returncode is None, self.log.read_text()
        self.url = self.home.daemon()["url"]

    async def kill(self):
        if self.process and self.process.returncode is None:
            self.process.kill()
            await self.process.wait()

    async def close(self):
        await self.http.close()
        await self.kill()
        await self.stop()
        if self._held:
            self._held.close()

    async def cli(self, *args, **options):
        return await command(
            sys.executable, "-m", "wakeful", "--home", self.home.path, *args, **options
        )

    async def request(self, method, path, **options):
        async with self.http.request(method, self.url + path, **options) as response:
            return response.status, await response.json()

    async def api(self, method, path, status=None, **body):
        headers = {"Authorization": f"Bearer {self.home.daemon()['token']}"}
        got, answer = await self.request(method, f"/api/{path}", headers=headers, json=body or None)
        assert got == status if status else got < 300, (got, answer)
        return answer

    async def hook(self, payload=None, trigger="hook", id=None):
        headers = {"Idempotency-Key": id} if id else {}
        status, answer = await self.request(
            "POST", f"/hooks/{trigger}", json=payload or {}, headers=headers
        )
        assert status == 202, answer
        return answer["status"]

    async def say(self, text):
        """Have the trigger SAY send a report."""
        await self.hook({"text": text}, "say")

    async def tell(self, text="Go.", **more):
        return (await self.api("POST", "messages", text=text, **more))["run"]

    async def runs(self, status=""):
        return await self.api("GET", f"runs?status={status}")

    async def run(self, id):
        return await self.api("GET", f"runs/{id}")

    async def reaches(self, id, *statuses):
        async def there():
            run = await self.run(id)
            return run["status"] in statuses and run

        return await until(there)

    async def ended(self, id=None):
        """The run, or else the newest one, once it has ended."""
        return await self.reaches(id or (await until(self.runs))[0]["id"], *ENDED)

    async def count(self, status, n, timeout=40):
        """The runs with a status, once there are that many."""

        async def enough():
            runs = await self.runs(status)
            return len(runs) >= n and runs

        return await until(enough, timeout)

    async def questions(self, n=1):
        async def enough():
            asked = await self.api("GET", "questions")
            return len(asked) >= n and asked

        return await until(enough)

    async def question(self):
        return (await self.questions())[-1]

    async def answer(self, question, text="yes", status=200):
        await self.api("POST", f"questions/{question['id']}", status=status, answer=text)

    async def told(self, kind, n=1):
        """The texts of that kind on the channel `ops`, once there are that many."""
        await until(lambda: len(self.world.messages(kind)) >= n)
        return self.world.texts(kind)

    async def settled(self):
        """Wait until no run can go on, and no message is unsent."""

        async def is_quiet():
            status = await self.api("GET", "status")
            return not (status["unsent"] or status["runs"]["queued"] or status["runs"]["running"])

        await until(is_quiet)


def steps(*actions):
    """A script that answers by how far the conversation has come, and so survives a restart."""
    return lambda seen: actions[min(seen.step, len(actions) - 1)]
