"""The figures for Prometheus. A scrape reads them from the store, so they slow no run."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator
from sqlite3 import Row

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.exposition import choose_encoder

from wakeful.core.conversation import Document
from wakeful.core.messages import PROJECT, SCHEDULE
from wakeful.engine.ledger import day_of
from wakeful.engine.supervision import Supervisor
from wakeful.store import costs, views
from wakeful.store.db import Db

SECONDS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)
ENTRIES_AT_ONCE, FIRST_LOOK_BACK = 1000, 20_000
# Only a call with an intent has passed the gate. Any other's name is whatever the model wrote.
COUNTED = """
    SELECT journal.id, trigger, json_extract(entry, '$.type') AS type,
        json_extract(entry, '$.status') AS status, json_extract(entry, '$.outcome') AS outcome,
        json_extract(entry, '$.cause') AS cause, json_extract(entry, '$.seconds') AS seconds,
        json_extract(entry, '$.tool') AS tool
    FROM journal CROSS JOIN runs ON runs.id = run
    WHERE journal.id > ? AND journal.id <= ? AND at >= ?
        AND substr(entry, 10, 6) IN ('finish', 'replie', 'faulte', 'intent', 'return')
        AND json_valid(entry)
"""


class Metrics:
    def __init__(self, supervisor: Supervisor, since: float) -> None:
        self._supervisor, self._store, self._since = supervisor, supervisor.ports.store, since
        self._cursor: int | None = None
        self._standing: list[Metric] = []
        self._registry = registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)

        def counter(name: str, about: str, *labels: str) -> Counter:
            return Counter(name, about, labels, "wakeful", registry=registry)

        def histogram(name: str, about: str) -> Histogram:
            return Histogram(name, about, (), "wakeful", registry=registry, buckets=SECONDS)

        self._ends = counter("runs_ended", "Runs that have ended.", "trigger", "status")
        self._faults = counter("model_faults", "Model calls that gave no reply.", "cause")
        self._calls = counter("tool_calls", "Tool calls that were made.", "tool")
        self._results = counter("tool_results", "What became of the calls proposed.", "outcome")
        self._model_s = histogram("model_call_seconds", "How long a model took to reply.")
        self._tool_s = histogram("tool_call_seconds", "How long a tool took.")

    async def scrape(self, accept: str) -> tuple[bytes, str]:
        """The page and its content type. One at a time, or entries would be counted twice."""
        await self._catch_up()
        status, spent = await self._store.read(views.status), await self._store.read(costs.ever)
        self._standing = [*self._gauges(status), *_totals(spent)]
        encode, content_type = choose_encoder(accept)
        return await asyncio.to_thread(encode, self._registry), content_type

    def collect(self) -> list[Metric]:
        return self._standing

    async def _catch_up(self) -> None:
        newest = await self._store.read(Db.value, "SELECT coalesce(max(id), 0) FROM journal")
        cursor = max(0, newest - FIRST_LOOK_BACK) if self._cursor is None else self._cursor
        while cursor < newest:
            until = min(newest, cursor + ENTRIES_AT_ONCE)
            for entry in await self._store.read(Db.rows, COUNTED, cursor, until, self._since):
                self._count(entry)
            cursor = self._cursor = until

    def _count(self, entry: Row) -> None:
        match entry["type"]:
            case "finished":
                self._ends.labels(_label(entry["trigger"]), entry["status"]).inc()
            case "replied":
                self._model_s.observe(entry["seconds"])
            case "faulted":
                self._faults.labels(entry["cause"]).inc()
            case "intent":
                self._calls.labels(entry["tool"]).inc()
            case "returned":
                self._results.labels(entry["outcome"]).inc()
                if entry["outcome"] == "ok" or entry["seconds"]:
                    self._tool_s.observe(entry["seconds"])

    def _gauges(self, status: Document) -> Iterator[Metric]:
        ports, config = self._supervisor.ports, self._store.config
        today = day_of(self._store.clock.local(config.zone))
        for name, about, value in (
            ("questions_open", "Questions that wait for the owner.", status["questions"]),
            ("messages_unsent", "Messages that no channel has taken yet.", status["unsent"]),
            ("spent_today_usd", "What the day's cap has counted.", ports.ledger.spent(today)),
            ("daily_cap_usd", "limits.usd_per_day.", config.limits.usd_per_day),
            ("troubles", "Outages that have not ended.", len(status["troubles"])),
            ("disk_full", "1 while nothing can be stored.", self._store.is_full),
            ("database_bytes", "The size of state.db.", ports.home.database.stat().st_size),
        ):
            yield GaugeMetricFamily(f"wakeful_{name}", about, value)

        runs = [((name,), count) for name, count in status["runs"].items()]
        yield _family(GaugeMetricFamily, "runs", "Stored runs.", ["status"], runs)
        backlogs = dict.fromkeys(config.triggers, 0) | status["backlog"]
        waiting = [((_label(name),), count) for name, count in backlogs.items()]
        yield _family(GaugeMetricFamily, "backlog", "Events that wait.", ["trigger"], waiting)

        contacts, labels = self._supervisor.contacts(), ["kind", "name"]
        down = {trouble["key"].removesuffix("/in") for trouble in status["troubles"]}
        up = [(tuple(key.split(":", 1)), key not in down) for key in sorted({*contacts, *down})]
        yield _family(GaugeMetricFamily, "up", "0 during an outage.", labels, up)
        good = [(tuple(key.split(":", 1)), at) for key, at in contacts.items() if at]
        about = "When it last worked."
        yield _family(GaugeMetricFamily, "last_success_timestamp_seconds", about, labels, good)


def _totals(spent: list[Row]) -> Iterator[Metric]:
    labels = ["trigger", "model"]
    rows = [((_label(row["trigger"]), row["model"]), row) for row in spent]
    for name, about in (("model_calls", "Replies of models."), ("usd", "What models have cost.")):
        values = [(key, row[name]) for key, row in rows]
        yield _family(CounterMetricFamily, name, about, labels, values)
    tokens = [((*key, kind), row[kind]) for key, row in rows for kind in costs.TOKENS]
    yield _family(CounterMetricFamily, "tokens", "Tokens used.", [*labels, "kind"], tokens)


def _family(
    kind: type[GaugeMetricFamily | CounterMetricFamily],
    name: str,
    about: str,
    labels: list[str],
    values: Iterable[tuple[tuple[str, ...], float]],
) -> Metric:
    sums: defaultdict[tuple[str, ...], float] = defaultdict(float)
    for key, value in values:
        sums[key] += value
    family = kind(f"wakeful_{name}", about, labels=labels)
    for key, value in sums.items():
        family.add_metric(key, value)
    return family


def _label(trigger: str) -> str:
    """Agents make schedules and projects without end, and each name would be a series."""
    return trigger.partition(":")[0] if trigger.startswith((SCHEDULE, PROJECT)) else trigger
