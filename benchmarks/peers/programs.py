"""The servers that are measured: how each is set up, started, and given a message."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import aiohttp
import psutil

from benchmarks.peers import installing, model
from benchmarks.peers.setting import CHECKOUT, environment, scratch

SECRET = "secret-of-the-benchmark"
LOOK_EVERY_S = 0.005


class Program:
    """A subclass has a `name`, an `argv`, and `connect`, which returns once it is ready."""

    process = None

    def __init__(self, home, peers, hooks):
        self.home, self.env, self.cwd = home, environment(home), home

    @classmethod
    @asynccontextmanager
    async def fresh(cls, peers=None, hooks=False):
        with scratch() as home:
            program = cls(home, peers, hooks)
            async with AsyncExitStack() as program.stack:
                program.http = await program.stack.enter_async_context(aiohttp.ClientSession())
                program.stack.push_async_callback(program.stop, signal.SIGKILL)
                try:
                    yield program
                except Exception as error:
                    with suppress(OSError):
                        error.add_note(f"{cls.name} logged:\n{(home / 'log').read_text()[-3000:]}")
                    raise

    async def start(self):
        """The seconds until it would take a message."""
        began = time.monotonic()
        with (self.home / "log").open("a") as log:
            pipes = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.process = subprocess.Popen(
                self.argv, env=self.env, cwd=self.cwd, process_group=0, **pipes
            )
        await asyncio.wait_for(self.connect(), 90)
        return time.monotonic() - began

    async def stop(self, how=signal.SIGTERM):
        if self.process and self.process.returncode is None:
            os.killpg(self.process.pid, how)
            await asyncio.to_thread(self.process.wait, 60)

    async def listens(self, port):
        while self.process.poll() is None:
            with suppress(OSError):
                _, writer = await asyncio.open_connection("127.0.0.1", port)
                return writer.close()
            await asyncio.sleep(LOOK_EVERY_S)
        raise RuntimeError(f"{self.name} exited with {self.process.returncode}")

    def mebibytes(self):
        return sum(each.memory_info().rss for each in self._family()) / 2**20

    def cpu_s(self):
        """From the scheduler's own count, since ticks are too coarse for an idle process."""
        tasks = (Path(f"/proc/{each.pid}/task") for each in self._family())
        files = (file for folder in tasks for file in folder.glob("*/schedstat"))
        return sum(int(file.read_text().split()[0]) for file in files) / 1e9

    def _family(self):
        first = psutil.Process(self.process.pid)
        return [first, *first.children(recursive=True)]


class Wakeful(Program):
    """With default settings, and without the embeddings that only an extra brings."""

    name = "wakeful"
    CONFIG = f"""
        http.token = "{SECRET}"
        learning.embeddings = false
        [models.main]
        provider = "anthropic"
        model = "{model.NAME}"
        api_key = "key-of-the-benchmark"
        base_url = "{model.URL}"
    """
    HOOK = f"""
        [triggers.events]
        type = "webhook"
        signature = "github"
        secret = "{SECRET}"
        prompt = "Deal with this."
    """

    def __init__(self, home, peers, hooks):
        super().__init__(home, peers, hooks)
        self.folder = home / ".wakeful"
        self.workspace, self.database = self.folder / "workspace", self.folder / "state.db"
        self.workspace.mkdir(parents=True)
        self.configure(self.HOOK * hooks)
        self.command = [sys.executable, "-m", "wakeful"]
        self.argv = [*self.command, "serve"]

    def configure(self, more, port=8787):
        self.port, self.url = port, f"http://127.0.0.1:{port}"
        self.hook_url, listen = f"{self.url}/hooks/events", f'http.listen = "127.0.0.1:{port}"'
        (self.folder / "wakeful.toml").write_text(listen + self.CONFIG + more)

    async def connect(self):
        await self.listens(self.port)
        async with self.http.get(f"{self.url}/healthz", raise_for_status=True):
            pass

    async def say(self, text):
        url, headers = f"{self.url}/api/messages", {"Authorization": f"Bearer {SECRET}"}
        async with self.http.post(url, json={"text": text}, headers=headers, raise_for_status=True):
            pass


class Nanobot(Program):
    """Spoken to over the WebSocket channel, which its starter configuration turns on."""

    name = "nanobot"

    def __init__(self, home, peers, hooks):
        super().__init__(home, peers, hooks)
        program, self.workspace = peers / "nanobot/bin/nanobot", home / ".nanobot/workspace"
        self.argv = [program, "gateway", "--foreground"]
        self.env["TIKTOKEN_CACHE_DIR"] = str(peers / "nanobot" / installing.VOCABULARY)
        quietly = {"stdin": subprocess.DEVNULL, "capture_output": True}
        subprocess.run([program, "onboard"], env=self.env, cwd=home, check=True, **quietly)
        file = home / ".nanobot/config.json"
        config = json.loads(file.read_text())
        config["providers"]["anthropic"] = {"apiKey": "none", "apiBase": model.URL}
        config["agents"]["defaults"] |= {
            "model": f"anthropic/{model.NAME}",
            "langfuseEnabled": False,
        }
        config["channels"]["websocket"]["token"] = SECRET
        file.write_text(json.dumps(config))

    async def connect(self):
        await self.listens(8765)
        socket = await self.http.ws_connect(f"ws://127.0.0.1:8765/?client_id=me&token={SECRET}")
        self._socket, self._chat = socket, {"chat_id": (await socket.receive_json())["chat_id"]}
        await socket.send_json({"type": "attach", **self._chat})
        self.stack.callback(asyncio.create_task(self._read_on(socket)).cancel)

    async def _read_on(self, socket):
        async for _ in socket:
            pass

    async def say(self, text):
        await self._socket.send_json(
            {"type": "message", "content": text, "webui": True, **self._chat}
        )


class Hermes(Program):
    """Spoken to over IRC, by as much of a server as it needs."""

    name, hook_url = "Hermes Agent", "http://127.0.0.1:8644/webhooks/events"
    IRC = {
        **{"SERVER": "127.0.0.1", "PORT": "16667", "USE_TLS": "false", "NICKNAME": "agent"},
        **{"CHANNEL": "#home", "HOME_CHANNEL": "me", "ALLOWED_USERS": "me"},
    }

    def __init__(self, home, peers, hooks):
        super().__init__(home, peers, hooks)
        self.argv, self.workspace = [peers / "hermes/bin/hermes", "gateway", "run"], home
        self._hooks, url = hooks, f"{model.URL}/anthropic"
        self.env |= {f"IRC_{key}": value for key, value in self.IRC.items()}
        self.env |= {"ANTHROPIC_API_KEY": "none", "ANTHROPIC_BASE_URL": url}
        window = {"context_length": 200_000}
        titles = {"provider": "custom", "model": model.NAME, "base_url": url, "api_key": "none"}
        route = {"secret": SECRET, "prompt": "Deal with this. {text}", "deliver": "log"}
        # Its default would refuse all but 30 a minute.
        door = {"host": "127.0.0.1", "rate_limit": 10**9, "routes": {"events": route}}
        files = {
            "config.yaml": {
                "model": {
                    "provider": "anthropic",
                    "default": model.NAME,
                    "base_url": url,
                    **window,
                },
                "auxiliary": {"title_generation": titles},
                "security": {"allow_lazy_installs": False, "tirith_enabled": False},
                "platforms": {"webhook": {"enabled": True, "extra": door}} if hooks else {},
            },
            # Without these it would lose time in trying to download them.
            "models_dev_cache.json": {"anthropic": {"models": {}}},
            "cache/openrouter_model_metadata.json": {model.NAME: {**window, "pricing": {}}},
        }
        (home / ".hermes/cache").mkdir(parents=True)
        for name, content in files.items():
            (home / ".hermes" / name).write_text(json.dumps(content))

    async def connect(self):
        joined = asyncio.get_running_loop().create_future()

        async def converse(reader, writer):
            with suppress(ConnectionError):
                async for line in reader:
                    if line.startswith(b"USER"):
                        writer.write(b":server 001 agent :Welcome\r\n")
                    elif line.startswith(b"JOIN"):
                        joined.set_result(writer)
            writer.close()

        server = await asyncio.start_server(converse, self.IRC["SERVER"], int(self.IRC["PORT"]))
        try:
            self._writer = await joined
        finally:
            server.close()
        if self._hooks:
            await self.listens(8644)

    async def say(self, text):
        self._writer.write(f":me!me@home PRIVMSG agent :{text}\r\n".encode())


class Floor(Program):
    name, hook_url = "bare aiohttp and SQLite", "http://127.0.0.1:18081/"

    def __init__(self, home, peers, hooks):
        super().__init__(home, peers, hooks)
        self.database, self.cwd = home / "floor.db", CHECKOUT
        self.argv = [sys.executable, "-m", "benchmarks.peers.floor", self.database, SECRET, "18081"]

    async def connect(self):
        await self.listens(18081)
