"""An IMAP connection for the event loop: each call has a thread that nothing waits for at exit."""

import asyncio
import re
import socket
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientAbortError, IMAPClientError, LoginError

from wakeful.plugin import Port, Rejected, Unavailable
from wakeful.plugin.mail import signin
from wakeful.plugin.mail.account import Account, Server
from wakeful.plugin.threads import in_thread

T = TypeVar("T")
LONGEST_IDLE_S = 29 * 60  # a server may drop a client that idles for longer
PASSING = re.compile(r"\[(UNAVAILABLE|INUSE|LIMIT|SERVERBUG)\]|(?i:too many|try again|throttl)")


class Refused(Rejected):
    """The server said no to one command, and the connection is still good."""


class _Client(IMAPClient):  # type: ignore[misc]
    """News is missed if it came along with an earlier answer, since the socket is then quiet."""

    def begin_idle(self) -> bool:
        """False, and not idling, if there is news already."""
        has_news = "EXISTS" in self._imap.untagged_responses
        self._imap.untagged_responses.clear()  # else it grows for as long as the connection lasts
        if not has_news:
            self.idle()
            if has_news := bool(self.idle_check(timeout=0)):
                self.idle_done()
        return not has_news

    def _poll_socket(self, sock: socket.socket, timeout: float | None = None) -> bool:
        return True  # so that idle_check reads what is in its buffer


class Connection:
    def __init__(self, client: _Client, server: Server) -> None:
        self.client, self._server, self._turn = client, server, threading.Lock()

    async def call(self, method: Callable[..., T], *args: Any) -> T:
        """Run a method of `client`. Raises Refused or Unavailable."""

        def in_turn() -> T:
            with self._turn:
                return method(*args)

        try:
            return await in_thread(in_turn)
        except (IMAPClientAbortError, OSError) as error:
            raise self._server.failure(error) from error
        except IMAPClientError as error:
            is_cut_off = isinstance(error.__context__, IMAPClientAbortError)
            if is_cut_off or PASSING.search(str(error)):
                raise Unavailable(f"{self._server} says: {error}") from error
            if isinstance(error, LoginError):
                raise
            raise Refused(str(error)) from error

    async def can(self, capability: str) -> bool:
        return bool(await self.call(self.client.has_capability, capability))

    async def wait_for_news(self, port: Port, seconds: float) -> None:
        """Return when the folder may have changed, or the time is up. No thread waits meanwhile."""
        if not await self.can("IDLE"):
            await port.clock.sleep(seconds)
        elif await self.call(self.client.begin_idle):
            loop, stirred = asyncio.get_running_loop(), asyncio.Event()
            loop.add_reader(descriptor := self.client.socket().fileno(), stirred.set)
            try:
                await port.clock.wait(stirred, port.clock.now() + min(seconds, LONGEST_IDLE_S))
            finally:
                loop.remove_reader(descriptor)
            await self.call(self.client.idle_done)
        await self.call(self.client.noop)  # some servers show new mail only after this

    def close(self, is_sound: bool) -> None:
        def end() -> None:
            with self._turn, suppress(IMAPClientError, OSError):
                (self.client.logout if is_sound else self.client.shutdown)()

        if not is_sound:
            with suppress(OSError):  # frees a blocked call; SSLSocket's own would drop TLS under it
                socket.socket.shutdown(self.client.socket(), socket.SHUT_RDWR)
        threading.Thread(target=end, name="imap", daemon=True).start()


@asynccontextmanager
async def connect(account: Account, port: Port) -> AsyncIterator[Connection]:
    server, secret = Server.at(account.url), await signin.secret(account, port)
    try:
        client = await in_thread(_open, account, server, port.home)
    except (IMAPClientError, OSError) as error:
        raise server.failure(error) from error
    connection, is_sound = Connection(client, server), False
    try:
        by_password = client.plain_login if await connection.can("AUTH=PLAIN") else client.login
        login = client.oauth2_login if account.oauth else by_password
        await connection.call(login, account.username, secret)
        yield connection
        is_sound = True
    except LoginError as error:
        raise await signin.refused(account, port, server, str(error)) from error
    finally:
        connection.close(is_sound)


def _open(account: Account, server: Server, home: Path) -> _Client:
    client = _Client(
        server.host,
        server.port,
        ssl=server.has_tls,
        ssl_context=account.tls(home) if server.has_tls else None,
        timeout=account.timeout.total_seconds(),
    )
    client.normalise_times = False
    try:
        if server.needs_starttls(client.has_capability("STARTTLS")):
            client.starttls(account.tls(home))
    except Exception:
        with suppress(OSError):
            client.shutdown()
        raise
    return client
