"""A thread as a chat: what the owner said, and what came back."""

import asyncio
import json
from collections.abc import Iterator

from wakeful.core import story
from wakeful.core.conversation import Document
from wakeful.core.text import iso
from wakeful.store import views
from wakeful.store.db import Db
from wakeful.store.writer import Store
from wakeful.web.prose import with_prose

RUNS = 30
# Its own words are among the messages, with the list of high-risk calls that the daemon adds.
TURNS = """
    SELECT at, entry FROM journal WHERE run = ?1
        AND (entry GLOB '{"type":"heard","source":"owner"*' OR entry GLOB '{"type":"answered"*')
    UNION ALL
    SELECT created_at, entry FROM inbox WHERE run = ?1
        AND entry GLOB '{"type":"heard","source":"owner"*'
"""
MESSAGES = """
    SELECT messages.created_at, messages.kind, messages.text, files FROM messages
    LEFT JOIN questions ON questions.id = question
    WHERE messages.run = ? AND (question IS NULL OR answer NOT NULL)
"""


async def conversation(store: Store, thread: str) -> Document:
    found = await store.read(_read, thread)
    turns = await asyncio.to_thread(with_prose, found["turns"])
    return found | {"turns": turns, "agents": list(store.config.agents)}


def _read(db: Db, thread: str) -> Document:
    sql = "SELECT id FROM runs WHERE thread = ? ORDER BY seq DESC LIMIT ?"
    turns = [
        {"run": id, "at": iso(at), "kind": kind, "text": text}
        for id in reversed(db.column(sql, thread, RUNS))
        for at, kind, text in sorted(_turns(db, id), key=lambda turn: turn[0])
    ]
    last = db.row(sql, thread, 1)
    run = views.show_run(db, last["id"], 2**62) if last else None
    return {"turns": turns, "run": run and run | {"standing": story.standing(run)}}


def _turns(db: Db, run: str) -> Iterator[tuple[float, str, str]]:
    for at, entry in db.rows(TURNS, run):
        if text := json.loads(entry)["text"]:
            yield at, "owner", text
    for at, kind, text, files in db.rows(MESSAGES, run):
        yield at, kind, text
        if paths := json.loads(files):
            yield at, "notice", f"In the workspace: {', '.join(paths)}"
