"""The same durable loop on each engine. It runs in a process of its own, and prints JSON.

    python -m benchmarks.peers.loops ENGINE STEPS AT_ONCE ROUNDS

A step is a model call and a tool call that adds 1 KB to the history, each on disk before the next
begins. An engine gives its database, and a function that takes so many runs to their ends.
"""

import asyncio
import json
import operator
import secrets
import sys
import time
from contextlib import asynccontextmanager
from functools import partial
from typing import Annotated, TypedDict

from benchmarks.peers.setting import scratch, stored_bytes


def side_by_side(run, steps):
    async def work(at_once):
        histories = await asyncio.gather(*(run() for _ in range(at_once)))
        assert {len(history) for history in histories} == {steps}

    return work


@asynccontextmanager
async def wakeful(folder, steps):
    from benchmarks.peers.staged import daemon_in

    async with daemon_in(folder) as daemon:
        yield daemon.database, partial(daemon.work, steps)


@asynccontextmanager
async def floor(folder, steps):
    from benchmarks.peers.floor import journal

    async def run():
        id, history = secrets.token_hex(8), []
        while len(history) < steps:
            await append(id, "work")
            history.append(secrets.token_hex(512))
            await append(id, history[-1])
        return history

    async with journal(folder / "db") as append:
        yield folder / "db", side_by_side(run, steps)


@asynccontextmanager
async def langgraph(folder, steps, channel=operator.add):
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
    from langgraph.graph import END, StateGraph

    class State(TypedDict):
        call: str
        history: Annotated[list, channel]

    async def think(state):
        return {"call": "work"}

    async def work(state):
        return {"history": [secrets.token_hex(512)]}

    async def after_work(state):
        return "think" if len(state["history"]) < steps else END

    async def run():
        config = {"recursion_limit": 3 * steps, "configurable": {"thread_id": secrets.token_hex(8)}}
        return (await graph.ainvoke({"history": []}, config, durability="sync"))["history"]

    plan = StateGraph(State).add_sequence([think, work]).set_entry_point("think")
    async with AsyncSqliteSaver.from_conn_string(str(folder / "db")) as saver:
        graph = plan.add_conditional_edges("work", after_work).compile(saver)
        yield folder / "db", side_by_side(run, steps)


def langgraph_delta(folder, steps):
    """With the optional channel that stores each change, and not the whole history again."""
    from langgraph.channels import DeltaChannel

    return langgraph(folder, steps, DeltaChannel(lambda old, changes: sum(changes, old)))


@asynccontextmanager
async def dbos(folder, steps):
    from dbos import DBOS

    database = f"sqlite:///{folder}/db"
    DBOS(config={"name": "benchmark", "log_level": "ERROR", "system_database_url": database})

    @DBOS.step()
    async def think(history):
        return "work"

    @DBOS.step()
    async def work(call):
        return secrets.token_hex(512)

    @DBOS.workflow()
    async def run():
        history = []
        while len(history) < steps:
            history.append(await work(await think(history)))
        return history

    DBOS.launch()
    try:
        yield folder / "db", side_by_side(run, steps)
    finally:
        DBOS.destroy()


ENGINES = {each.__name__: each for each in (wakeful, floor, langgraph, langgraph_delta, dbos)}


async def main(engine, steps, at_once, rounds):
    found = {"seconds": [], "cpu_seconds": []}
    with scratch() as folder:
        async with ENGINES[engine](folder, steps) as (database, work):
            await work(1)  # whatever is loaded at first use
            before = stored_bytes(database)
            for _ in range(rounds):
                began, cpu = time.perf_counter(), time.process_time()
                await work(at_once)
                found["seconds"].append(time.perf_counter() - began)
                found["cpu_seconds"].append(time.process_time() - cpu)
            found["bytes_per_run"] = (stored_bytes(database) - before) / rounds / at_once
    print(json.dumps(found))


if __name__ == "__main__":
    import uvloop

    uvloop.run(main(sys.argv[1], *map(int, sys.argv[2:])))
