"""Things that are due at a time. There is one timer for each kind and key."""

from typing import Literal

from wakeful.store.db import Db, Tx

Kind = Literal["wake", "route", "ripen", "expire", "escalate", "schedule", "chore", "backstop"]


def set_at(tx: Tx, kind: Kind, key: str, at: float) -> None:
    tx.run("INSERT OR REPLACE INTO timers VALUES (?, ?, ?)", kind, key, at)
    tx.tell("timer", at)


def set_by(tx: Tx, kind: Kind, key: str, at: float) -> None:
    """As `set_at`, unless it is already due sooner."""
    sql = "INSERT INTO timers VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET at = ?3 WHERE at > ?3"
    if tx.run(sql, kind, key, at).rowcount:
        tx.tell("timer", at)


def is_set(db: Db, kind: Kind, key: str) -> bool:
    return db.row("SELECT 1 FROM timers WHERE kind = ? AND key = ?", kind, key) is not None


def cancel(tx: Tx, kind: Kind, key: str) -> None:
    tx.run("DELETE FROM timers WHERE kind = ? AND key = ?", kind, key)


def take(tx: Tx, kind: Kind, key: str) -> bool:
    """Delete the timer if it is still due."""
    sql = "DELETE FROM timers WHERE kind = ? AND key = ? AND at <= ?"
    return tx.run(sql, kind, key, tx.now).rowcount > 0


def earliest(db: Db) -> list[tuple[Kind, str, float]]:
    return [
        (kind, key, at) for kind, key, at in db.rows("SELECT * FROM timers ORDER BY at LIMIT 100")
    ]
