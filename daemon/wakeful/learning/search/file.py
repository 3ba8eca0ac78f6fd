"""The index's SQLite file, which is made anew whenever it cannot be used as it is."""

import fcntl
import logging
import sqlite3
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from json import JSONDecodeError
from pathlib import Path
from typing import TypeVar

from wakeful.core.text import digest

log = logging.getLogger("wakeful")
T = TypeVar("T")

FORMAT = 2
"""Raise it when words or vectors are made in another way."""
SCHEMA = """
CREATE TABLE groups (name TEXT PRIMARY KEY, version TEXT) WITHOUT ROWID;
-- A number is never used twice, so a vector that comes late cannot land on another text.
CREATE TABLE docs (
    n INTEGER PRIMARY KEY AUTOINCREMENT,
    grp TEXT, id TEXT, size INTEGER, fields TEXT, text TEXT,
    UNIQUE (grp, id));
CREATE TABLE unembedded (n INTEGER PRIMARY KEY REFERENCES docs ON DELETE CASCADE);
CREATE TABLE vectors (n INTEGER PRIMARY KEY REFERENCES docs ON DELETE CASCADE, vectors BLOB);
-- Apart from the vectors and in order of group, since a search reads all of a prefix's.
CREATE TABLE sketches (
    grp TEXT, n INTEGER UNIQUE REFERENCES docs ON DELETE CASCADE, sketches BLOB,
    PRIMARY KEY (grp, n)) WITHOUT ROWID;
-- A row for each deletion since the file was last written afresh.
CREATE TABLE erasures (n INTEGER PRIMARY KEY AUTOINCREMENT);
"""
SMALL = 32_000_000
"""The bytes of a file that is written afresh in a moment."""
SETTINGS = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA secure_delete = ON;
PRAGMA foreign_keys = ON;
"""
UNDER = "BETWEEN :prefix AND :prefix || char(0x10FFFF)"
"""Starts with the prefix, in a form that an index serves and that has no wildcards."""
LISTED = "IN (SELECT value FROM json_each(?))"
DAMAGE = (
    sqlite3.SQLITE_CORRUPT,
    sqlite3.SQLITE_NOTADB,
    sqlite3.SQLITE_ERROR,
    sqlite3.SQLITE_CONSTRAINT,
)


class File:
    def __init__(self, path: Path, model: object) -> None:
        self._path = path
        # Words are erased by folding their text again, which another Unicode may do otherwise.
        self._stamp = int(digest([FORMAT, SCHEMA, unicodedata.unidata_version, model])[:7], 16)
        self._db: sqlite3.Connection | None = None
        self._inode: int | None = None
        self.generation = 0
        """Goes up when the file turns out not to be the one that was last used."""

    def read(self, work: Callable[[sqlite3.Connection], T]) -> T:
        return self._mending("BEGIN", work)

    def write(self, work: Callable[[sqlite3.Connection], T]) -> T:
        return self._mending("BEGIN IMMEDIATE", work)

    def scrub(self) -> None:
        """Remove what a deletion leaves behind. A large file gets the slow part at `close`."""
        self._mending("", lambda db: _scrub(db, afresh=self._path.stat().st_size < SMALL))

    def start_over(self) -> None:
        self._open(damaged=True)

    def close(self) -> None:
        with suppress(sqlite3.DatabaseError):  # Whoever uses it next will mend it.
            if self._db and self._db.execute("SELECT 1 FROM erasures").fetchall():
                _scrub(self._db, afresh=True)
        self._disconnect()

    def _disconnect(self) -> None:
        if self._db:
            self._db.close()
            self._db = None

    def _mending(self, begin: str, work: Callable[[sqlite3.Connection], T]) -> T:
        try:
            return self._transact(begin, work)
        except sqlite3.ProgrammingError:
            raise
        except (sqlite3.DatabaseError, JSONDecodeError, UnicodeDecodeError) as error:
            # A text that is not UTF-8 comes with no code. A full disk or a lock is no damage.
            if getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF not in DAMAGE:
                raise
            log.warning("the search index %s is damaged, and is made again", self._path)
            self.start_over()
            return self._transact(begin, work)

    def _transact(self, begin: str, work: Callable[[sqlite3.Connection], T]) -> T:
        # Another process may have made the file anew, or the owner emptied the cache.
        db = self._db if self._db and self._on_disk() == self._inode else self._open()
        with db:
            db.execute(begin)
            return work(db)

    def _on_disk(self) -> int | None:
        try:
            return self._path.stat().st_ino
        except FileNotFoundError:
            return None

    def _open(self, damaged: bool = False) -> sqlite3.Connection:
        self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with Path(f"{self._path}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            found = self._on_disk()
            same = found == self._inode
            self.generation += damaged or not same
            if found and not (damaged and same):
                db = self._connect()
                if db.execute("PRAGMA user_version").fetchone()[0] == self._stamp:
                    return db
            self._disconnect()
            for suffix in ("", "-wal", "-shm"):
                Path(f"{self._path}{suffix}").unlink(missing_ok=True)
            self._path.touch(0o600)
            self.generation += 1
            db = self._connect()
            db.executescript(f"BEGIN; {SCHEMA} PRAGMA user_version = {self._stamp}; COMMIT")
            return db

    def _connect(self) -> sqlite3.Connection:
        self._disconnect()
        self._inode = self._on_disk()
        self._db = sqlite3.connect(self._path, 60, isolation_level=None, check_same_thread=False)
        self._db.executescript(SETTINGS)
        return self._db


def _scrub(db: sqlite3.Connection, afresh: bool) -> None:
    if afresh:
        # secure_delete misses the copy that a row leaves when SQLite moves it to another page.
        (last,) = db.execute("SELECT max(n) FROM erasures").fetchone()
        db.execute("VACUUM")
        db.execute("DELETE FROM erasures WHERE n <= ?", [last])
    db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()  # The log has the pages as they were.
