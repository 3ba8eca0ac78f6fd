"""waiting: `wakeful serve` with 10,000 waiting runs and 1,000 schedules, beside an empty home.

Half of the runs wait for a timer and half for an approval. The schedules are stored ones, such as
an agent makes, in one home, and cron triggers in the other. Each home has one more cron trigger.
"""

import asyncio
import shutil
from collections import defaultdict
from contextlib import AsyncExitStack
from itertools import cycle

from benchmarks.peers.programs import Wakeful
from benchmarks.peers.report import Row
from benchmarks.peers.setting import ask_database
from benchmarks.peers.staged import daemon_in
from wakeful.store import schedules

PEERS = ()
RUNS, SCHEDULES = 10_000, 1000
IDLE_S = 31  # the daemon looks at the wall clock every 30 seconds
EMPTY, STORED, CRON = "an empty home", "runs and schedules", "runs and cron triggers"
SELDOM = "{} 3 29 2 *"


def _crons(count):
    table = '[triggers.job{}]\ntype = "cron"\ncron = "{}"\nprompt = "Work."\n'
    return "".join(table.format(n, SELDOM.format(n % 60)) for n in range(count))


def _schedule(tx):
    for n in range(SCHEDULES):
        fields = {"agent": "main", "to": None, "tainted": False, "message": "", "prompt": "Work."}
        when = {"when": {"every": "30d"}, "since": tx.now}
        schedules.put(tx, f"{n:06}", fields | when, tx.now + 30 * 86400 + n)


async def _fill(homes):
    async with daemon_in(homes[STORED].folder) as daemon:
        calls = cycle([("wait", {"until": "30d"}), ("pay", {})])
        daemon.stage.script = lambda step: next(calls)
        await daemon.take(RUNS)
    shutil.copy(daemon.database, homes[CRON].database)
    async with daemon_in(homes[STORED].folder) as daemon:
        await daemon.store.write(_schedule)
    for port, (name, home) in enumerate(homes.items(), 8787):
        home.configure(_crons(1 + SCHEDULES * (name == CRON)), port)


async def _idle_percent(home):
    await home.start()
    await asyncio.sleep(3)
    before = home.cpu_s()
    await asyncio.sleep(IDLE_S)
    used_s = home.cpu_s() - before
    sql = "SELECT count(*) FROM runs WHERE status = 'waiting'"
    assert ask_database(home.database, sql) == RUNS
    return used_s / IDLE_S * 100


async def measure(setting):
    ready, memory = defaultdict(list), defaultdict(list)
    async with AsyncExitStack() as stack:
        homes = {n: await stack.enter_async_context(Wakeful.fresh()) for n in (STORED, CRON, EMPTY)}
        await _fill(homes)
        for round in range(2 * setting.repeats):
            for name, home in homes.items():
                seconds = await home.start()
                await asyncio.sleep(1)
                if round:  # a first start also makes files and cursors
                    ready[name].append(seconds * 1000)
                    memory[name].append(home.mebibytes() * 2**20 / 1e6)
                await home.stop()
        idle = await asyncio.gather(*(_idle_percent(homes[name]) for name in (STORED, CRON)))
    rows = []
    for name, cpu in zip((STORED, CRON), idle, strict=True):
        more = [full - empty for full, empty in zip(memory[name], memory[EMPTY], strict=True)]
        starts = {each: ready[each] for each in (name, EMPTY)}
        rows += [
            Row(f"more memory with {name}", "MB", {name: more}, at_most=10),
            Row(f"idle CPU with {name}", "% of a core", {name: [cpu]}, at_most=0.1),
            Row(f"time to ready with {name}", "ms", starts, (EMPTY,), at_most=1),
        ]
    return rows
