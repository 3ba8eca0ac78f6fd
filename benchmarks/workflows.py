"""A job of five calls, before and after it is learned: python -m benchmarks.workflows"""

import asyncio
import time
from statistics import median

from benchmarks.daemon import bench_rig, report
from tests.rig import HOOK, OPS, until
from tests.test_learned_workflows import ALLOW, LEARNING, TOOLS, Shop, agent, fulfil, order


async def main():
    async with bench_rig() as rig:
        Shop(rig)
        script, reported = agent(fulfil), asyncio.Queue()

        async def slowly(seen):
            await asyncio.sleep(1)
            return script(seen)

        async def time_of(n):
            """From the webhook's request to the report's arrival."""
            began = time.monotonic()
            await rig.hook(order(n))
            return (await reported.get() - began) * 1000

        def take(hit):
            if hit.json["kind"] == "report":
                reported.put_nowait(time.monotonic())
            return "ok"

        rig.model.script, rig.world.answers["/messages"] = slowly, take
        await rig.spawn(OPS, HOOK + "max_runs_per_hour = 0", TOOLS, LEARNING, ALLOW)
        before = [await time_of(n) for n in range(3)]
        await rig.answer(await rig.question())
        await until(lambda: [*rig.home.workflows.glob("*.toml")])
        asked, after = len(rig.model.requests), [await time_of(n) for n in range(3, 103)]

        report("by the agent, with a model that takes 1 s a turn", before, "ms")
        report("by the learned workflow, 100 events", after, "ms")
        report("times as fast", [median(before) / median(after)], "")
        report("model calls for those 100", [len(rig.model.requests) - asked], "")


if __name__ == "__main__":
    asyncio.run(main())
