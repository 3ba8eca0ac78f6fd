"""Sends each finished run to an OpenTelemetry collector.

It follows the journal from a stored cursor, so an outage or a crash loses no trace and holds up
no run.
"""

import asyncio
import logging
from importlib import import_module

from yarl import URL

from wakeful.core.breaker import backoff_s
from wakeful.core.config import Telemetry
from wakeful.core.errors import ConfigError, Rejected, Unavailable
from wakeful.core.text import describe
from wakeful.engine import posting
from wakeful.plugin import Http
from wakeful.store import kept
from wakeful.store.db import Db, Tx
from wakeful.store.writer import Store

log = logging.getLogger("wakeful")
CURSOR = ("daemon", "traced")
ENTRIES_AT_ONCE, GATHER_S, FAILURES_TO_ALERT = 2000, 0.5, 5


def load_extra() -> None:
    try:
        import_module("wakeful.engine.spans")
    except ImportError as error:
        fix = "run `pip install -e '.[otel]'` in wakeful's folder"
        raise ConfigError(f"telemetry.otlp_url needs an extra: {fix}") from error


async def export(store: Store) -> None:
    """Runs for ever, under the configuration in force."""
    http = Http()
    try:
        await _follow(store, http)
    finally:
        await http.close()


async def _follow(store: Store, http: Http) -> None:
    moved, failures = asyncio.Event(), 0
    store.on("moved", lambda id: moved.set())
    cursor = await store.insist(_begin)
    while True:
        moved.clear()
        until, ends = await store.read(_ends_after, cursor)
        try:
            if ends and store.config.telemetry.otlp_url:
                await _send(store, http, ends)
        except (Unavailable, ConfigError) as error:
            failures += 1
            if failures == FAILURES_TO_ALERT or isinstance(error, ConfigError):
                await _alert(
                    store, f"Traces cannot be sent: {error}\nThey wait, and I keep trying."
                )
            asked_s = getattr(error, "retry_after_s", None) or 0
            await store.clock.sleep(max(asked_s, backoff_s(failures)))
            continue
        except Exception as error:  # they would fail again, and hold up all that come later
            log.warning(
                "traces were dropped: %s", describe(error), exc_info=not isinstance(error, Rejected)
            )
            await _alert(store, f"Some traces were dropped: {describe(error)}")
        if ends:
            await store.insist(kept.put, *CURSOR, until)
        if until == cursor:
            await moved.wait()
            await store.clock.sleep(GATHER_S)
        cursor, failures = until, 0


def _begin(tx: Tx) -> int:
    """What ended before traces were first asked for is not sent."""
    cursor: int | None = kept.get(tx, *CURSOR)
    if cursor is None:
        cursor = tx.value("SELECT coalesce(max(id), 0) FROM journal")
        kept.put(tx, *CURSOR, cursor)
    return cursor


def _ends_after(db: Db, cursor: int) -> tuple[int, list[tuple[str, int]]]:
    """How far it has read, and each `finished` entry up to there: its run and its id."""
    sql = """SELECT id, run, entry GLOB '{"type":"finished"*' FROM journal WHERE id > ?"""
    rows = db.rows(f"{sql} ORDER BY id LIMIT ?", cursor, ENTRIES_AT_ONCE)
    return rows[-1]["id"] if rows else cursor, [(run, id) for id, run, is_end in rows if is_end]


async def _send(store: Store, http: Http, ends: list[tuple[str, int]]) -> None:
    await asyncio.to_thread(load_extra)
    from wakeful.engine import spans

    stretches = [await store.read(spans.stretch, run, end) for run, end in ends]
    config = store.config
    body = await asyncio.to_thread(spans.encode, filter(None, stretches), config)
    headers = {**config.telemetry.headers, "Content-Type": "application/x-protobuf"}
    if config.telemetry.otlp_url:
        (await http.request("POST", _url(config.telemetry), data=body, headers=headers)).checked()


def _url(settings: Telemetry) -> URL:
    url = URL(settings.otlp_url or "")
    return url.with_path("/v1/traces", keep_query=True) if url.path == "/" else url


async def _alert(store: Store, text: str) -> None:
    await store.insist(posting.alert_daily, "traces", text)
