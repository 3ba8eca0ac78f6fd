"""Appends to a run's journal and reads it back."""

import json
from collections.abc import Iterable
from dataclasses import replace
from sqlite3 import Row

from wakeful.core import journal as j
from wakeful.core.conversation import Json
from wakeful.core.text import digest
from wakeful.store.db import Db, Tx

ENTRIES = """
    SELECT journal.id, at, entry, fields FROM runs
    JOIN journal ON journal.run = runs.id
    LEFT JOIN prefixes ON prefixes.id = journal.prefix
"""


def append(tx: Tx, run: str, entries: Iterable[j.Entry]) -> None:
    rows = []
    for entry in entries:
        prefix = None
        if isinstance(entry, j.Opened):
            prefix, entry = _keep_prefix(tx, entry), replace(entry, system="", tools=[])
            sql = "UPDATE runs SET next_context_from = seq WHERE id = ? AND next_context_from > 0"
            tx.run(sql, run)
        rows.append((run, tx.now, j.dump(entry), prefix))
    tx.connection.executemany("INSERT INTO journal VALUES (NULL, ?, ?, ?, ?)", rows)


def _keep_prefix(tx: Tx, opened: j.Opened) -> str:
    fields = json.dumps({"system": opened.system, "tools": opened.tools})
    tx.run("INSERT OR IGNORE INTO prefixes VALUES (?, ?)", id := digest(fields), fields)
    return id


def fields_of(row: Row) -> dict[str, Json]:
    fields: dict[str, Json] = json.loads(row["entry"])
    return fields | json.loads(row["fields"]) if row["fields"] else fields


def own(db: Db, run: str, after: int = 0) -> list[Row]:
    return db.rows(f"{ENTRIES} WHERE runs.id = ? AND journal.id > ? ORDER BY 1", run, after)


def load(db: Db, run: str) -> list[j.Entry]:
    """The run's entries, after those of the earlier runs whose context it continues."""
    earlier = db.rows(
        f"""{ENTRIES} JOIN runs AS this ON this.id = ?
        WHERE runs.thread = this.thread AND runs.seq >= this.context_from AND runs.seq < this.seq
        ORDER BY runs.seq, journal.id""",
        run,
    )
    return [j.parse(fields_of(row)) for row in earlier + own(db, run)]
