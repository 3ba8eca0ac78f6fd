"""The real daemon in this process, with a model and a tool that take no time."""

import asyncio
import gc
import secrets
from contextlib import asynccontextmanager
from dataclasses import replace

from wakeful.core.clock import Clock
from wakeful.core.conversation import Call, Reply, Usage
from wakeful.core.events import Event
from wakeful.daemon import Daemon
from wakeful.engine import chat
from wakeful.engine.kits import Stage
from wakeful.home.folder import Home
from wakeful.home.loading import load
from wakeful.plugin import Result
from wakeful.store import runs

CONFIG = """
    http.listen = "127.0.0.1:0"
    limits = { concurrent_runs = 100, usd_per_day = 1e6 }
    learning = { embeddings = false, workflows = false }
    agents.main = { max_steps = 10000, max_usd = 1000, reflect = false }
    triggers.job = { type = "webhook", signature = "none", prompt = "Work.", max_runs_per_hour = 0 }
    tools.work = { description = "Do some work.", command = ["true"], risk = "low" }
    tools.pay = { description = "Pay a bill.", command = ["true"] }
    [models.main]
    provider = "openai"
    model = "instant"
    base_url = "http://127.0.0.1:9/v1"
"""
AT_ONCE = 100


class Instant(Stage):
    """Also the model. It makes the call that `script` gives for a step, or else ends."""

    window, takes = 1_000_000, frozenset()

    def __init__(self):
        self.script, self.worked = lambda step: None, 0
        self.last_replies, self.has_replied = 0, asyncio.Event()

    def tool(self, tool):
        return replace(tool, run=self._work) if tool.name == "work" else tool

    def model(self, settings):
        return self

    def usd(self, usage):
        return (usage["input"] + usage["output"]) / 1e6

    async def reply(self, request):
        step = len(request.turns) // 2
        usage = Usage(input=1000 + 300 * step, output=10, cache_read=0, cache_write=0)
        wanted = self.script(step)
        if not wanted or wanted[0] != "work":
            self.last_replies += 1
            self.has_replied.set()
        if not wanted:
            return Reply("done", "Done.", [], ["Done."], usage)
        call = Call(id=f"call{step}", name=wanted[0], args=wanted[1])
        return Reply("calls", "", [call], [call], usage)

    async def close(self):
        pass

    async def _work(self, args, context):
        self.worked += 1
        return Result(secrets.token_hex(512))


class Staged:
    def __init__(self, daemon, stage):
        self.store, self.database, self.stage = daemon.store, daemon.home.database, stage
        self._source, self._begun = daemon.ports.source("job"), 0

    async def take(self, events):
        """Start a run for each of so many events, and return once none can go on."""
        for first in range(0, events, AT_ONCE):
            numbers = range(first, min(events, first + AT_ONCE))
            batch = (Event({"n": n}, secrets.token_hex(16)) for n in numbers)
            await asyncio.gather(*map(self._source.emit, batch))
            await self._rest(len(numbers))

    async def work(self, steps, at_once):
        before = self.stage.worked
        self.stage.script = lambda step: step < steps and ("work", {})
        await self.take(at_once)
        assert self.stage.worked - before == steps * at_once, "a run did not take all its steps"

    async def say(self, text, thread):
        await self.store.write(chat.hear, chat.Said(text, "the API", thread, {}, "main"))
        await self._rest(1)

    async def _rest(self, begun):
        """It looks only after a run's last reply, since looking takes time from the daemon."""
        self._begun += begun
        while self.stage.last_replies < self._begun:
            await asyncio.wait_for(self.stage.has_replied.wait(), 60)
            self.stage.has_replied.clear()
        while await self.store.read(runs.any_working):
            await asyncio.sleep(0)


@asynccontextmanager
async def daemon_in(folder):
    home, stage = Home(folder), Instant()
    home.config.write_text(CONFIG)
    daemon = Daemon(home, load(home), Clock(), stage)
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(daemon.run())
        await daemon.is_ready.wait()
        gc.freeze()  # as `wakeful serve` does
        yield Staged(daemon, stage)
        daemon.must_stop.set()
