"""The row of each run: where it stands, and what it waits for."""

from dataclasses import replace
from sqlite3 import Row

from wakeful.core import journal as j
from wakeful.core.text import new_id
from wakeful.store import journal
from wakeful.store.db import Db, Tx

LIVE = ("queued", "running", "waiting")
ID_LENGTH = 10
SILENCE_S = 6 * 3600  # after this long, a thread's next run starts a new context


def create(tx: Tx, started: j.Started, scope: str, id: str | None = None) -> str:
    id, last = id or new_id(ID_LENGTH), latest(tx, started.thread)
    has_context = not (started.fixed or "workflow" in started.brief)
    continues = last["next_context_from"] if last and has_context else None
    if last and continues and tx.now - last["updated_at"] > SILENCE_S:
        started = replace(started, after_silence=True)
    tx.run(
        """INSERT INTO runs (id, trigger, agent, thread, scope, context_from, next_context_from,
                             created_at, updated_at, parent)
        VALUES (?1, ?2, ?3, ?4, ?5, ?6,
                coalesce(?6, (SELECT max(seq) + 1 FROM runs), 1), ?7, ?7, ?8)""",
        *(id, started.trigger, started.agent, started.thread, scope, continues, tx.now),
        started.parent,
    )
    journal.append(tx, id, [started])
    tx.tell("ready", id, tx.value("SELECT lane FROM runs WHERE id = ?", id))
    return id


def get(db: Db, id: str) -> Row | None:
    return db.row("SELECT * FROM runs WHERE id = ?", id)


def latest(db: Db, thread: str | None) -> Row | None:
    if thread is None:
        return None
    return db.row("SELECT * FROM runs WHERE thread = ? ORDER BY seq DESC LIMIT 1", thread)


def is_live(run: Row) -> bool:
    return run["status"] in LIVE


def live_in(db: Db, thread: str | None) -> str | None:
    run = latest(db, thread)
    return run["id"] if run and is_live(run) else None


def live_for(db: Db, trigger: str, scope: str) -> list[str]:
    sql = f"SELECT id FROM runs INDEXED BY runs_by_status WHERE status IN {LIVE}"
    return db.column(f"{sql} AND trigger = ? AND scope = ?", trigger, scope)


def children(db: Db, id: str) -> list[str]:
    return db.column("SELECT id FROM runs WHERE parent = ? ORDER BY seq", id)


def any_working(db: Db) -> bool:
    return db.row("SELECT 1 FROM runs WHERE status IN ('queued', 'running') LIMIT 1") is not None


def runnable(db: Db) -> list[Row]:
    return db.rows("SELECT id, lane FROM runs WHERE status IN ('queued', 'running') ORDER BY seq")


def rate_limited_until(db: Db, trigger: str, per_hour: int, now: float) -> float | None:
    sql = """SELECT created_at FROM runs WHERE trigger = ? AND parent IS NULL
             ORDER BY created_at DESC LIMIT 1 OFFSET ?"""
    oldest: float | None = db.value(sql, trigger, per_hour - 1) if per_hour else None
    return oldest + 3600 if oldest and now < oldest + 3600 else None


def set_status(tx: Tx, id: str, status: str, waits_for: str | None = None) -> None:
    sql = "UPDATE runs SET status = ?, waits_for = ?, updated_at = ? WHERE id = ?"
    tx.run(sql, status, waits_for, tx.now, id)
    tx.tell("moved", id)


def set_totals(tx: Tx, id: str, model_calls: int, usd: float, result: str | None) -> None:
    sql = "UPDATE runs SET model_calls = ?, usd = ?, result = ? WHERE id = ?"
    tx.run(sql, model_calls, usd, result, id)
    tx.tell("moved", id)


def enqueue(tx: Tx, id: str, lane: str) -> None:
    set_status(tx, id, "queued")
    tx.tell("ready", id, lane, True)


def wake(tx: Tx, waits_for: str, most: int = -1) -> int:
    """Queue the runs that wait for something, longest waiting first. Takes a glob."""
    sql = "SELECT id, lane FROM runs WHERE waits_for GLOB ? ORDER BY updated_at LIMIT ?"
    woken = tx.rows(sql, waits_for, most)
    for id, lane in reversed(woken):  # each goes to the front
        enqueue(tx, id, lane)
    return len(woken)


def forget_context(tx: Tx, thread: str | None) -> None:
    if run := latest(tx, thread):
        tx.run("UPDATE runs SET next_context_from = NULL WHERE id = ?", run["id"])
