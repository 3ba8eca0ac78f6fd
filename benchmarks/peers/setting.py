"""What the sections share: their options, scratch folders and a way to wait."""

import asyncio
import os
import sqlite3
import tempfile
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]


@dataclass
class Setting:
    peers: Path | None
    """The folder of their environments, or None to measure only wakeful."""
    repeats: int

    def with_peers(self, ours, *theirs):
        return [ours, *theirs] if self.peers else [ours]


@contextmanager
def scratch():
    """Not in /tmp, which may be in memory, where an fsync is free.

    Nor in the checkout, whose files a peer would take for its project's and put in its prompt.
    """
    with tempfile.TemporaryDirectory(prefix="wakeful-bench-", dir="/var/tmp") as folder:
        yield Path(folder)


def environment(home, **more):
    """Nothing of the user's, so that no key or setting of theirs reaches what is measured."""
    return {"HOME": str(home), "PATH": os.defpath, "LANG": "C.UTF-8", "DO_NOT_TRACK": "1", **more}


async def until(condition, what, timeout_s=90):
    deadline = time.monotonic() + timeout_s
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited in vain for {what}")
        await asyncio.sleep(0.01)


def ask_database(path, sql):
    with closing(sqlite3.connect(path, timeout=30)) as db:
        return db.execute(sql).fetchone()[0]


def stored_bytes(path):
    sql = """SELECT (page_count - freelist_count) * page_size
             FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
    return ask_database(path, sql)
