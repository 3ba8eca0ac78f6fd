"""Search by words: one FTS5 table, and how its documents are ranked for a query."""

import heapq
import json
import math
import sqlite3
from collections import defaultdict
from collections.abc import Iterable

from wakeful.learning.search.file import LISTED, UNDER
from wakeful.learning.search.words import words

TOKENIZER = "tokenize = 'porter ascii'"
"""The words come folded, so SQLite only splits at spaces and stems English."""
MOST_TERMS = 20
POSTINGS = 4000
"""How many matches of a query's rarer terms are read in full."""
SCANNED = 100_000
"""How many matches of its commoner terms are looked through. The commonest say the least."""
KEPT = 200
LONG = 8
"""The terms that make a whole query. A long one is not held against a short document."""
ENOUGH = 0.2
"""The least share of a query that a related text holds."""
LENGTH = 0.08
"""How much less a longer text's share is worth, since it holds more words by chance."""


class Shelf:
    """The words of the groups that have the same name up to the first slash.

    Each shelf is a table of its own, since erasing a word means writing its table again.
    """

    def __init__(self, db: sqlite3.Connection, group: str) -> None:
        self._db = db
        self._table = f"words_{group.partition('/')[0].encode().hex()}"

    def create(self) -> None:
        self._db.execute(
            f"CREATE VIRTUAL TABLE IF NOT EXISTS {self._table}"
            f" USING fts5(text, content = '', {TOKENIZER})"
        )

    def add(self, n: int, text: str) -> None:
        self._db.execute(f"INSERT INTO {self._table} (rowid, text) VALUES (?, ?)", [n, words(text)])

    def erase(self, docs: Iterable[tuple[int, str]]) -> None:
        table = self._table
        self._db.executemany(
            f"INSERT INTO {table} ({table}, rowid, text) VALUES ('delete', ?, ?)",
            ((n, words(text)) for n, text in sorted(docs)),
        )
        # A deletion only adds a note, which itself holds the words, until all is merged.
        self._db.execute(f"INSERT INTO {table} ({table}) VALUES ('optimize')")

    def matching(self, match: str, most: int = -1, among: str | None = None) -> list[int]:
        """Newest first. `among` is a JSON list of the only documents that count."""
        # The plus makes SQLite read the matches once, and not seek each of the list.
        only = "AND +rowid IN (SELECT value FROM json_each(:among))" if among else ""
        sql = f"SELECT rowid FROM {self._table}(:match) WHERE 1 {only} ORDER BY rowid DESC"
        values = {"match": match, "among": among, "most": most}
        return [n for (n,) in self._db.execute(f"{sql} LIMIT :most", values)]

    def rank(self, terms: dict[str, float], among: str | None, most: int) -> dict[int, float]:
        """The best documents, each with the share of the query that it holds, from 0 to 1.

        FTS5's own bm25() scores every match, which is too slow for a common word, and its
        scores do not tell a good match from the best of the bad.
        """
        size = self._count(f"{self._table}_docsize")
        counts = {term: self._count(f"{self._table}(?)", term) for term in terms}
        # The hundred keeps a word from seeming common in an index that is only small.
        weights = {t: terms[t] * math.log((size + 100) / (counts[t] + 1)) for t in terms}
        present = sorted(filter(counts.get, terms), key=counts.__getitem__)[:MOST_TERMS]
        held: defaultdict[int, float] = defaultdict(float)
        common: list[str] = []
        read = 0
        for term in present:
            read += counts[term]
            if read <= POSTINGS:
                for n in self.matching(term, among=among):
                    held[n] += weights[term]
            elif read <= SCANNED or not common:
                common.append(term)
        if common:
            candidates = json.dumps([*held, *self._holding_most(common, among, most)])
            for term in common:
                for n in self.matching(term, among=candidates):
                    held[n] += weights[term]
        whole = sum(heapq.nlargest(LONG, weights.values()))
        best = heapq.nlargest(most, held, key=lambda n: (held[n], n))
        return {n: held[n] / max(whole, held[best[0]]) for n in best}

    def _holding_most(self, common: list[str], among: str | None, most: int) -> list[int]:
        """The newest that hold all of these terms, then all but the commonest, and so on."""
        found: list[int] = []
        while common and len(found) < most:
            found += self.matching(" AND ".join(common), most, among)
            common = common[: min(len(common) - 1, 3)]
        return found

    def _count(self, source: str, *values: str) -> int:
        return int(self._db.execute(f"SELECT count(*) FROM {source}", values).fetchone()[0])


def shares(
    db: sqlite3.Connection, terms: dict[str, float], prefix: str, limit: int
) -> dict[int, float]:
    """The best documents under a prefix, from all the shelves that it touches."""
    inside: set[str] = set()
    outside: set[str] = set()
    for (group,) in db.execute("SELECT name FROM groups"):
        (inside if group.startswith(prefix) else outside).add(group.partition("/")[0])
    found: dict[int, float] = {}
    for shelf in inside:
        among = None
        if shelf in outside:
            sql = f"SELECT json_group_array(n) FROM docs WHERE grp {UNDER}"
            (among,) = db.execute(sql, {"prefix": prefix}).fetchone()
        found |= Shelf(db, shelf).rank(terms, among, max(KEPT, limit))
    sizes = db.execute(f"SELECT n, size FROM docs WHERE n {LISTED}", [json.dumps([*found])])
    return {n: found[n] * (1 + size / 100) ** -LENGTH for n, size in sizes}
