"""scaling: wakeful's time and disk at ten times the steps, the events and the history."""

import subprocess
import time
from collections import defaultdict

from benchmarks.peers import durable
from benchmarks.peers.programs import Wakeful
from benchmarks.peers.report import Row
from benchmarks.peers.setting import stored_bytes
from benchmarks.peers.staged import daemon_in

PEERS = ()
STEPS, EVENTS, MESSAGES = 20, 300, 30
MEASURES = {
    "run": ("time of a run", "ms", STEPS, "steps"),
    "run disk": ("disk for a run", "KB", STEPS, "steps"),
    "events": ("time to store events and end a run for each", "ms", EVENTS, "events"),
    "events disk": ("disk for those events and runs", "KB", EVENTS, "events"),
    "next run": ("time of a 20-step run after that history", "ms", EVENTS, "runs stored"),
    "ready": ("time to ready with that history", "ms", EVENTS, "runs stored"),
    "reading": ("time of status, runs and cost with that history", "ms", EVENTS, "runs stored"),
    "chat": ("time of the next message in a thread", "ms", MESSAGES, "messages before"),
    "chat disk": ("disk for that thread", "KB", MESSAGES, "messages before"),
}


async def measure(setting):
    samples = defaultdict(lambda: defaultdict(list))
    for scale in (10, 1):
        found = durable.loop("wakeful", STEPS * scale, 1, 3 * setting.repeats)
        samples["run"][scale] = [seconds * 1000 for seconds in found["seconds"]]
        samples["run disk"][scale] = [found["bytes_per_run"] / 1000]
    for _ in range(setting.repeats):
        for scale in (10, 1):
            async with Wakeful.fresh() as home:
                for key, value in (await _once(home, scale)).items():
                    samples[key][scale].append(value)
    rows = []
    for key, (name, unit, size, what) in MEASURES.items():
        named = {f"{size * scale:,} {what}": values for scale, values in samples[key].items()}
        rows.append(Row(name, unit, named, (f"{size:,} {what}",), at_most=10))
    return rows


async def _milliseconds(work):
    began = time.perf_counter()
    await work
    return (time.perf_counter() - began) * 1000


async def _once(home, scale):
    found, words = {}, "Some words of the owner's. " * 40
    async with daemon_in(home.folder) as daemon:
        await daemon.take(1)
        before = stored_bytes(home.database)
        found["events"] = await _milliseconds(daemon.take(EVENTS * scale))
        found["events disk"] = ((after := stored_bytes(home.database)) - before) / 1000
        for _ in range(MESSAGES * scale):
            await daemon.say(words, "desk")
        found["chat disk"] = (stored_bytes(home.database) - after) / 1000
        found["chat"] = await _milliseconds(daemon.say(words, "desk"))
        await daemon.work(1, 1)
        found["next run"] = await _milliseconds(daemon.work(STEPS, 1))
    home.configure("")
    found["ready"], began = await home.start() * 1000, time.perf_counter()
    for command in ("status", "runs", "cost"):
        subprocess.check_output([*home.command, command], env=home.env)
    return found | {"reading": (time.perf_counter() - began) * 1000}
