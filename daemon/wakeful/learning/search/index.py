"""The search index: groups of documents in one SQLite file, found by words and by meaning."""

import json
import sqlite3
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Literal

from wakeful.core.config import Learning
from wakeful.core.conversation import Json
from wakeful.core.records import record
from wakeful.learning.search.words import words

SCHEMA = """
PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS groups (name TEXT PRIMARY KEY, version TEXT);
CREATE TABLE IF NOT EXISTS docs (
    n INTEGER PRIMARY KEY, grp TEXT, id TEXT, text TEXT, fields TEXT, UNIQUE (grp, id));
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(text, tokenize = 'porter ascii');
"""


@record
class Doc:
    id: str
    text: str
    fields: dict[str, Json]
    """Stored, not searched."""


@record
class Hit:
    group: str
    doc: Doc
    excerpt: str
    score: float


class Index:
    def __init__(self, path: Path, settings: Learning) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._db = sqlite3.connect(path, timeout=60, check_same_thread=False)
        self._db.executescript(SCHEMA)

    def versions(self, prefix: str) -> dict[str, str]:
        return dict(self._db.execute("SELECT * FROM groups WHERE instr(name, ?) = 1", [prefix]))

    def put(self, group: str, version: str, docs: Sequence[Doc]) -> None:
        self.drop(group)
        self.add(group, version, docs)

    def add(self, group: str, version: str, docs: Sequence[Doc]) -> None:
        self.drop(group, [doc.id for doc in docs])
        with self._db as db:
            db.execute("REPLACE INTO groups VALUES (?, ?)", [group, version])
            for doc in {doc.id: doc for doc in docs}.values():
                row = [group, doc.id, doc.text, json.dumps(doc.fields)]
                n = db.execute("INSERT INTO docs VALUES (NULL, ?, ?, ?, ?)", row).lastrowid
                folded = " ".join(words(doc.text))
                db.execute("INSERT INTO words (rowid, text) VALUES (?, ?)", [n, folded])

    def drop(self, group: str, ids: Collection[str] | None = None) -> None:
        with self._db as db:
            for n, name in db.execute("SELECT n, id FROM docs WHERE grp = ?", [group]).fetchall():
                if ids is None or name in ids:
                    db.execute("DELETE FROM docs WHERE n = ?", [n])
                    db.execute("DELETE FROM words WHERE rowid = ?", [n])
            if ids is None:
                db.execute("DELETE FROM groups WHERE name = ?", [group])

    def containing(self, group: str, text: str) -> list[str]:
        sql = "SELECT id FROM words(?) CROSS JOIN docs ON n = words.rowid WHERE grp = ?"
        return [name for (name,) in self._db.execute(sql, [f'"{" ".join(words(text))}"', group])]

    def search(
        self,
        query: str,
        limit: int,
        prefix: str = "",
        by: Literal["words", "meaning", "both"] = "both",
    ) -> list[Hit]:
        match = " OR ".join(f'"{word}"' for word in words(query)) or '""'
        rows = self._db.execute(
            "SELECT grp, id, docs.text, fields, -rank FROM words(?)"
            " CROSS JOIN docs ON n = words.rowid WHERE instr(grp, ?) = 1 ORDER BY rank LIMIT ?",
            [match, prefix, limit],
        )
        return [
            Hit(group, Doc(name, text, json.loads(fields)), text[:300], score)
            for group, name, text, fields, score in rows
        ]

    def embed(self, most: int) -> int:
        return 0

    def close(self) -> None:
        self._db.close()
