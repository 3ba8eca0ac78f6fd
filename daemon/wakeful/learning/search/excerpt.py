"""The part of a found text that is shown."""

import re
import sqlite3
from collections.abc import Iterable
from contextlib import closing

from wakeful.learning.search.shelf import TOKENIZER
from wakeful.learning.search.words import words

SIZE = 300
PIECE = SIZE // 3


def excerpt(text: str, terms: Iterable[str], otherwise: int) -> str:
    """Where the terms are thickest, or else from the character `otherwise`."""
    if len(text) <= SIZE:
        return text
    pieces = re.finditer(rf"(?s).{{1,{PIECE}}}(?:\s|$)|.{{1,{PIECE}}}", text)
    with closing(sqlite3.connect(":memory:")) as db:  # Only SQLite knows how it stems a word.
        db.execute(f"CREATE VIRTUAL TABLE pieces USING fts5(text, {TOKENIZER})")
        db.executemany(
            "INSERT INTO pieces (rowid, text) VALUES (?, ?)",
            ((piece.start(), words(piece[0])) for piece in pieces),
        )
        match = " OR ".join(terms)
        best = db.execute("SELECT rowid FROM pieces(?) ORDER BY rank LIMIT 1", [match]).fetchone()
    start = max(0, min(best[0] - PIECE if best else otherwise, len(text) - SIZE))
    part = text[start : start + SIZE]
    if start:
        part = "…" + re.sub(r"^\S{0,20}\s+", "", part)
    if start + SIZE < len(text):
        part = re.sub(r"\s+\S{0,20}$", "", part) + "…"
    return part
