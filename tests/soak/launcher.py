"""Runs `wakeful serve` again and again, on a wall clock and a disk that the soak controls."""

import asyncio
import multiprocessing
import os
import re
import resource
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from tests.soak.breaks import BREAKS

# Each life is forked from a process that has the imports, or starts would be most of the work.
PRELOADED = [
    *("tests.soak.launcher", "wakeful.daemon", "wakeful.cli.running", "wakeful.models.openai"),
    *("uvloop", "jinja2.sandbox", "jsonschema", "feedparser", "aiomqtt", "watchfiles", "apprise"),
    *("wakeful.plugin.markdown", "wakeful.plugin.schedule", "wakeful.plugin.mail.watching"),
]
FORKS = multiprocessing.get_context("forkserver")


class WallClock:
    """The daemon's, as an offset from the machine's in memory that both processes share."""

    def __init__(self):
        self.offset = FORKS.RawValue("d")

    def now(self):
        return time.time() + self.offset.value

    def advance(self, seconds):
        self.offset.value += seconds


def _serve(home, log, offset, broken):
    from wakeful.cli import main
    from wakeful.core import clock

    def end_with_the_soak():
        multiprocessing.parent_process().join()
        os._exit(1)

    threading.Thread(target=end_with_the_soak, daemon=True).start()
    os.dup2(os.open(log, os.O_WRONLY), sys.stderr.fileno())
    real_time = time.time
    time.time = lambda: real_time() + offset.value
    clock.CHECK_EVERY_S = 0.1  # or each jump would take 30 real seconds to be noticed
    if broken:
        BREAKS[broken]()
    main(["--home", str(home), "serve"])


class Launcher:
    def __init__(self, home, clock, record, broken):
        FORKS.set_forkserver_preload(PRELOADED)
        self._home, self._record, self._process = home, record, None
        # A pipe, since the limit that stands for a full disk holds for all the daemon's files.
        os.mkfifo(pipe := home.path.with_name("stderr"))
        self._pipe = os.open(pipe, os.O_RDWR | os.O_NONBLOCK)
        self._log = home.path.with_name("daemon.log")
        self._args = home.path, pipe, clock.offset, broken
        asyncio.get_running_loop().add_reader(self._pipe, self._copy_log)

    def _copy_log(self):
        with suppress(BlockingIOError), self._log.open("ab") as log:
            log.write(os.read(self._pipe, 2**20))

    async def start(self):
        self._process = FORKS.Process(target=_serve, args=self._args)
        await asyncio.to_thread(self._process.start)
        while not self._home.daemon():
            assert self._process.is_alive(), f"it did not start; see {self._log}"
            await asyncio.sleep(0.02)

    async def kill(self):
        if not self._process.is_alive():
            self._record.exits.append(self._process.exitcode)
        self._process.kill()
        await asyncio.to_thread(self._process.join)

    async def close(self):
        await self.kill()
        self._copy_log()
        self._record.log = self._log.read_text(errors="replace")

    def fill_disk(self, is_full=True):
        unlimited = resource.RLIM_INFINITY
        with suppress(ProcessLookupError):
            limits = (0 if is_full else unlimited, unlimited)
            resource.prlimit(self._process.pid, resource.RLIMIT_FSIZE, limits)

    def memory_mb(self):
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return int(re.search(r"RssAnon:\s*(\d+)", status)[1]) / 1024
