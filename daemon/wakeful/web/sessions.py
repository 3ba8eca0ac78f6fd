"""One-time login codes, and the sessions that they begin.

A session is two secrets. A browser sends its cookie to every port of the host, and on another
site's behalf, so the API also asks for its key, which only our own origin can read.
"""

import hmac
import secrets
from collections.abc import Callable
from typing import NamedTuple

from wakeful.store import kept
from wakeful.store.db import Tx
from wakeful.store.writer import Store

CODE_S, SESSION_S = 600, 30 * 86400
OWNER = "session"  # in `kept`: when each ends, by the seal of its cookie


class Session(NamedTuple):
    cookie: str
    key: str
    lasts_s: int = SESSION_S


class Sessions:
    def __init__(self, store: Store, token: Callable[[], str]) -> None:
        self._store, self._token = store, token
        self._codes: dict[str, float] = {}

    def offer_code(self) -> str:
        code, now = secrets.token_urlsafe(24), self._store.clock.now()
        self._codes = {seal: until for seal, until in self._codes.items() if until > now}
        self._codes[self._seal("code", code)] = now + CODE_S
        return code

    async def begin(self, code: str) -> Session | None:
        seal = self._seal("code", code)
        is_token = hmac.compare_digest(seal, self._seal("code", self._token()))
        if not is_token and self._codes.pop(seal, 0) <= self._store.clock.now():
            return None
        cookie = secrets.token_urlsafe(32)
        await self._store.write(_keep, self._seal("cookie", cookie))
        return Session(cookie, self._seal("key", cookie))

    async def is_valid(self, cookie: str, key: str | None) -> bool:
        """With None for a key, the cookie alone is checked."""
        wanted = self._seal("key", cookie).encode()
        if key is not None and not hmac.compare_digest(key.encode(errors="replace"), wanted):
            return False
        until = await self._store.read(kept.get, OWNER, self._seal("cookie", cookie))
        return bool(until and until > self._store.clock.now())

    async def end(self, cookie: str) -> None:
        await self._store.write(kept.put, OWNER, self._seal("cookie", cookie), None)

    async def end_all(self) -> None:
        self._codes.clear()
        await self._store.write(_forget, float("inf"))

    def _seal(self, purpose: str, secret: str) -> str:
        """Nothing that is stored lets anyone in, and a new token ends every session."""
        message = f"{purpose}:{secret}".encode(errors="replace")
        return hmac.digest(self._token().encode(), message, "sha256").hex()


def _keep(tx: Tx, seal: str) -> None:
    _forget(tx, tx.now)
    kept.put(tx, OWNER, seal, tx.now + SESSION_S)


def _forget(tx: Tx, ending_by: float) -> None:
    tx.run("DELETE FROM kept WHERE owner = ? AND CAST(value AS REAL) <= ?", OWNER, ending_by)
