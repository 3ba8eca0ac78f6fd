"""chat: each agent, started afresh, reads twenty notes of 1 KB at its owner's word."""

import asyncio
import time
from collections import defaultdict
from itertools import pairwise
from statistics import median

from benchmarks.peers import model
from benchmarks.peers.programs import Hermes, Nanobot, Wakeful
from benchmarks.peers.report import Row
from benchmarks.peers.setting import until

PEERS = ("nanobot", "hermes")
STEPS, SETTLE_S = 20, 4
MEASURES = {
    "first": ("the first request", "bytes", 1 / 3),
    "all": ("all requests of a 20-step run", "bytes", 0.6),
    "besides": (f"further requests, up to {SETTLE_S} s after it", "bytes", None),
    "step": ("time per step, from a reply to the next request", "ms", 1 / 4),
    "ready": ("time to ready", "ms", 1 / 2),
    "wake": ("from the first message after a start to its request", "ms", None),
    "idle": ("idle memory after start", "MiB", 1 / 2),
    "after": ("idle memory after a run", "MiB", 2 / 3),
}


async def measure(setting):
    samples = defaultdict(lambda: defaultdict(list))
    for _ in range(setting.repeats):
        for kind in setting.with_peers(Wakeful, Nanobot, Hermes):
            async with kind.fresh(setting.peers) as agent:
                for key, value in (await _once(agent)).items():
                    samples[key][kind.name].append(value)
    return [
        Row(name, unit, samples[key], (Nanobot.name, Hermes.name), at_most=target)
        for key, (name, unit, target) in MEASURES.items()
    ]


async def _once(agent):
    notes = [agent.workspace / f"note{n}.txt" for n in range(STEPS)]
    for n, note in enumerate(notes):
        note.write_text(f"a line of plain text in note {n:02}\n" * 32)
    async with model.serving([*map(str, notes)]) as standin:
        await agent.start()  # a first start also makes its files
        await asyncio.sleep(0.5)
        await agent.stop()
        found = {"ready": await agent.start() * 1000}
        await asyncio.sleep(SETTLE_S)
        found["idle"], said_at = agent.mebibytes(), time.monotonic()
        await agent.say("Read my notes and sum them up.")
        await until(lambda: len(standin.steps) > STEPS, f"{agent.name}'s last step")
        await asyncio.sleep(SETTLE_S)
        steps = standin.steps
        for n, step in enumerate(steps[1:]):
            assert f"in note {n:02}".encode() in step.body, f"{agent.name} did not read note {n}"
        return found | {
            "first": len(steps[0].body),
            "all": sum(len(step.body) for step in steps),
            "besides": sum(len(each.body) for each in standin.exchanges if not each.is_step),
            "step": median(b.came_at - a.left_at for a, b in pairwise(steps)) * 1000,
            "wake": (steps[0].came_at - said_at) * 1000,
            "after": agent.mebibytes(),
        }
