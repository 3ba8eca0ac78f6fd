"""The least that stores durably: one table and group commit, with no way to resume anything.

As a program it takes signed webhooks: floor DATABASE SECRET PORT
"""

import asyncio
import hmac
import sys
from contextlib import asynccontextmanager

import aiosqlite
import uvloop
from aiohttp import web

SCHEMA = """
    PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
    CREATE TABLE journal (id INTEGER PRIMARY KEY, key TEXT, entry BLOB);
    CREATE INDEX journal_by_key ON journal (key);
"""


@asynccontextmanager
async def journal(path):
    """Gives a function of a key and an entry, which returns once they are on disk."""
    waiting, has_work = {}, asyncio.Event()

    async def append(key, entry):
        waiting[stored := asyncio.Future()] = key, entry
        has_work.set()
        await stored

    async def commit_for_ever(db):
        nonlocal waiting
        while await has_work.wait():
            has_work.clear()
            batch, waiting = waiting, {}
            await db.executemany("INSERT INTO journal VALUES (NULL, ?, ?)", batch.values())
            await db.commit()
            for stored in batch:
                stored.set_result(None)

    async with aiosqlite.connect(path) as db, asyncio.TaskGroup() as tasks:
        await db.executescript(SCHEMA)
        committing = tasks.create_task(commit_for_ever(db))
        yield append
        committing.cancel()


async def serve(path, secret, port):
    async def take(request):
        body = await request.read()
        signature = f"sha256={hmac.digest(secret.encode(), body, 'sha256').hex()}"
        if not hmac.compare_digest(signature, request.headers["X-Hub-Signature-256"]):
            raise web.HTTPUnauthorized
        await append(request.headers["X-GitHub-Delivery"], body)
        return web.Response(status=202)

    async with journal(path) as append:
        app = web.Application()
        app.router.add_post("/", take)
        await (runner := web.AppRunner(app, access_log=None)).setup()
        await web.TCPSite(runner, "127.0.0.1", int(port)).start()
        await asyncio.Future()


if __name__ == "__main__":
    uvloop.run(serve(*sys.argv[1:]))
