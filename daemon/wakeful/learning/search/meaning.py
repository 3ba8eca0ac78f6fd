"""Search by meaning: the documents' vectors in the file, and which are nearest to a query."""

import json
import sqlite3
from functools import partial

from wakeful.learning.search.file import LISTED, UNDER, File
from wakeful.learning.search.model import Model

PASSAGE = 800
"""Characters for one vector: about as many as the model reads, and a vector can stand for."""
STRIDE = 700
MOST_PASSAGES = 16
BATCH = 16
QUERY = 300
"""The model's time grows with a query's length, and its beginning tells what it is about."""


def unembedded(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT count(*) FROM unembedded").fetchone()[0])


def embed(file: File, model: Model, most: int) -> None:
    """In short transactions, none of them open while the model works."""
    for done in range(0, most, BATCH):
        docs = file.read(partial(_newest, count=min(BATCH, most - done)))
        if not docs:
            return
        made = model.call("embed", [(n, _passages(text)) for n, text in docs])
        file.write(partial(_store, docs=docs, made=made))


def _newest(db: sqlite3.Connection, count: int) -> list[tuple[int, str]]:
    sql = "SELECT n, text FROM unembedded CROSS JOIN docs USING (n) ORDER BY n DESC LIMIT ?"
    return db.execute(sql, [count]).fetchall()


def _store(
    db: sqlite3.Connection, docs: list[tuple[int, str]], made: list[tuple[bytes, bytes]]
) -> None:
    for (n, text), (vectors, sketches) in zip(docs, made, strict=True):
        # Another process may have embedded it, dropped it or made the file anew.
        same = "SELECT n FROM docs WHERE n = ? AND text = ?"
        if db.execute(f"DELETE FROM unembedded WHERE n = ({same})", [n, text]).rowcount:
            db.execute("INSERT INTO vectors VALUES (?, ?)", [n, vectors])
            sql = "INSERT INTO sketches SELECT grp, n, ? FROM docs WHERE n = ?"
            db.execute(sql, [sketches, n])


def _passages(text: str) -> list[str]:
    starts = range(0, max(1, len(text) - (PASSAGE - STRIDE)), STRIDE)
    return [text[start : start + PASSAGE] for start in starts[:MOST_PASSAGES]]


def rank(
    db: sqlite3.Connection,
    model: Model,
    query: str,
    prefix: str,
    shares: dict[int, float],
    limit: int,
) -> list[tuple[int, float, int]] | None:
    """The best of the nearest documents and those found by words. None if meaning cannot be used.

    Each comes with its score, and where its nearest passage begins.
    """
    # No vector is kept in memory, so none outlives its document or is missed by another process.
    (sketches,) = db.execute(
        f"SELECT CAST(group_concat(sketches, '') AS BLOB) FROM sketches WHERE grp {UNDER}",
        {"prefix": prefix},
    ).fetchone()
    if not sketches or not model.ready(download_s=0):
        return None
    query = query[:QUERY]
    shortlist, vector = model.call("shortlist", query, sketches)
    found = sorted({*shortlist, *shares}, reverse=True)  # The newer wins a tie.
    sql = f"SELECT n, vectors FROM vectors WHERE n {LISTED}"
    vectors = dict(db.execute(sql, [json.dumps(found)]))
    docs = [(vectors.get(n), shares.get(n, 0)) for n in found]
    chosen = model.call("choose", query, vector, docs, limit)
    return [(found[place], score, passage * STRIDE) for place, score, passage in chosen]
