"""Opens state.db, brings its format up to date, and runs SQL on it."""

import sqlite3
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from wakeful.core.errors import Fatal

if TYPE_CHECKING:
    from wakeful.core.config import Config

MIGRATIONS = sorted(Path(__file__).with_name("migrations").glob("*.sql"))
APPLICATION_ID = int.from_bytes(b"wake", "big")

# What a transaction can tell the rest of the daemon, once it has been committed.
Topic = Literal[
    "ready",
    "mail",
    "stop",
    "moved",
    "timer",
    "outbox",
    "message",
    "grants",
    "disk",
    "notes",
    "job began",
    "job ended",
    "watch",
    "chore",
]


@dataclass
class Db:
    connection: sqlite3.Connection

    def run(self, sql: str, *values: object) -> sqlite3.Cursor:
        return self.connection.execute(sql, values)

    def rows(self, sql: str, *values: object) -> list[sqlite3.Row]:
        return self.run(sql, *values).fetchall()

    def row(self, sql: str, *values: object) -> sqlite3.Row | None:
        return next(iter(self.rows(sql, *values)), None)

    def column(self, sql: str, *values: object) -> list[Any]:
        return [row[0] for row in self.rows(sql, *values)]

    def value(self, sql: str, *values: object) -> Any:
        return next(iter(self.column(sql, *values)), None)


@dataclass
class Tx(Db):
    """One write: all of it or none, at one time, under one configuration."""

    now: float
    config: "Config"
    news: list[tuple[Topic, tuple[Any, ...]]] = field(default_factory=list)

    def tell(self, topic: Topic, *details: object) -> None:
        self.news.append((topic, details))


def connect(path: Path, write: bool) -> sqlite3.Connection:
    """A reader of a home that has no database yet gets an empty one."""
    blank = not write and not (path.exists() and path.stat().st_size)
    try:
        name = ":memory:" if blank else path
        connection = sqlite3.connect(name, isolation_level=None, check_same_thread=False)
        connection.row_factory = sqlite3.Row
        try:
            _prepare(connection, path, migrate=write or blank)
        except BaseException:
            connection.close()
            raise
    except sqlite3.Error as error:
        raise Fatal(f"cannot open {path}: {error}") from error
    return connection


def _prepare(connection: sqlite3.Connection, path: Path, migrate: bool) -> None:
    db = Db(connection)
    found, known = db.value("PRAGMA user_version"), len(MIGRATIONS)
    if db.value("PRAGMA application_id") != APPLICATION_ID and db.row(
        "SELECT 1 FROM sqlite_schema"
    ):
        raise Fatal(f"{path} is another program's database; move it out of the way")
    if found > known:
        raise Fatal(f"{path} has format {found}, and this wakeful knows {known}; upgrade wakeful")
    if not migrate:
        if found < known:
            raise Fatal(f"{path} has format {found}; `wakeful serve` brings it up to {known}")
        db.run("PRAGMA query_only = ON")
        return
    # fullfsync is for macOS, whose plain fsync does not reach the disk.
    for pragma in ("journal_mode = WAL", "synchronous = FULL", "fullfsync = ON", "temp_store = 2"):
        db.rows(f"PRAGMA {pragma}")
    for version, script in enumerate(MIGRATIONS[found:], found + 1):
        marks = f"PRAGMA user_version = {version}; PRAGMA application_id = {APPLICATION_ID}"
        connection.executescript(f"BEGIN; {script.read_text()}; {marks}; COMMIT")
