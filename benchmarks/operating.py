"""Upgrading, costs, metrics and pruning with 100,000 runs: python -m benchmarks.operating"""

import asyncio
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from benchmarks.daemon import REPEATS, bench_rig, report
from tests.rig import SAY, TOKEN

RUNS = 100_000
OLD_HOME = Path(__file__).parents[1] / "tests/homes/format-1.sql"
# A year of copies of the old home's first run, each with its report, over ten triggers.
COPIES = f"""
    CREATE TEMP TABLE copies AS
    WITH RECURSIVE counting (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counting LIMIT {RUNS})
    SELECT n, 'copy' || n AS copy, :now - ({RUNS} - n) * 365 * 86400.0 / {RUNS} AS time
    FROM counting;
    INSERT INTO runs (id, trigger, agent, scope, status, result, usd, created_at, updated_at)
    SELECT copy, 'job' || (n % 10), agent, '', status, result, usd, time, time
    FROM copies, runs WHERE seq = 1;
    INSERT INTO journal SELECT NULL, copy, time, json_replace(entry, '$.at', time), prefix
    FROM copies CROSS JOIN journal WHERE id <= 6;
    INSERT INTO messages
    SELECT NULL, copy, copy, 'report', 'Hello.', NULL, '[]', '[]', NULL, 0, 0, time
    FROM copies;
    INSERT INTO outbox (message, channel, spares, due, state, sent_at)
    SELECT copy, 'ops', '[]', time, 'sent', time FROM copies;
    INSERT OR REPLACE INTO tallies
    SELECT date(created_at, 'unixepoch'), 'usd', sum(usd) FROM runs GROUP BY 1;
    UPDATE runs SET status = 'stopped', waits_for = NULL WHERE status = 'waiting';
"""


async def timed(work):
    began = time.monotonic()
    await work
    return (time.monotonic() - began) * 1000


async def main():
    async with bench_rig() as rig:

        async def cost(*options):
            assert (await rig.cli("cost", "--json", *options)).json

        async def scrape():
            headers = {"Authorization": f"Bearer {TOKEN}"}
            async with rig.http.get(f"{rig.url}/metrics", headers=headers) as response:
                assert "wakeful_usd_total" in await response.text()

        rig.configure(SAY, '[owner]\ntimezone = "UTC"')
        with closing(sqlite3.connect(rig.home.database)) as db:
            db.executescript(OLD_HOME.read_text() + COPIES.replace(":now", str(time.time())))
        report("state.db", [rig.home.database.stat().st_size / 1e6], "MB")
        report("wakeful cost, before the first start of a new format", [await timed(cost())], "ms")
        report("that first start", [await timed(rig.start())], "ms")
        year = ("--days", "365")
        report(
            "wakeful cost, over a year", [await timed(cost(*year)) for _ in range(REPEATS)], "ms"
        )
        report("/metrics", [await timed(scrape()) for _ in range(REPEATS)], "ms")

        await rig.reload(SAY, '[owner]\ntimezone = "UTC"\n[limits]\nkeep_runs = "30d"')
        await rig.say("The timer is set once this is stored.")
        rig.clock.advance(minutes=2)
        began, waits, store = time.monotonic(), [], rig.daemon.store
        due = "SELECT 1 FROM timers WHERE kind = 'chore' AND key = 'pruning:' AND at > ?"
        while not await store.read(lambda db: db.row(due, rig.clock.now())):
            waits.append(await timed(store.write(lambda tx: None)))
            await asyncio.sleep(0.05)
        left = (await rig.api("GET", "status"))["runs"]["done"]
        report(f"pruning down to {left:,} runs", [time.monotonic() - began], "s")
        report("the wait of another write meanwhile", waits, "ms")
        report("wakeful cost after that", [await timed(cost(*year)) for _ in range(REPEATS)], "ms")


if __name__ == "__main__":
    asyncio.run(main())
