"""durable: runs of twenty steps with a model and a tool that do nothing, on each engine."""

import json
import subprocess
import sys

from benchmarks.peers.report import Row
from benchmarks.peers.setting import CHECKOUT, environment, scratch

PEERS = ("durable",)
STEPS = 20
RIVALS = {"LangGraph": "langgraph", "LangGraph, DeltaChannel": "langgraph_delta", "DBOS": "dbos"}
ENGINES = {"wakeful": "wakeful", **RIVALS, "bare SQLite journal": "floor"}


def loop(engine, steps, at_once, rounds, python=sys.executable):
    argv = [python, "-m", "benchmarks.peers.loops", engine, *map(str, (steps, at_once, rounds))]
    with scratch() as home:
        return json.loads(subprocess.check_output(argv, cwd=CHECKOUT, env=environment(home)))


async def measure(setting):
    rows = []
    for what, at_once, rounds, target in (("one run", 1, 5, 2), ("100 runs at once", 100, 1, 10)):
        found, steps = {}, STEPS * at_once
        for name in setting.with_peers(*ENGINES):
            python = setting.peers / "durable/bin/python" if name in RIVALS else sys.executable
            found[name] = loop(ENGINES[name], STEPS, at_once, rounds * setting.repeats, python)
        rates = {name: [steps / s for s in each["seconds"]] for name, each in found.items()}
        cpu = {name: [s / steps * 1e3 for s in each["cpu_seconds"]] for name, each in found.items()}
        rows += [
            Row(f"durable steps, {what}", "a second", rates, tuple(RIVALS), at_least=target),
            Row(f"CPU per step, {what}", "ms", cpu),
        ]
    sizes = {name: [each["bytes_per_run"] / 1000] for name, each in found.items()}
    return [*rows, Row("stored for each run", "KB", sizes)]
