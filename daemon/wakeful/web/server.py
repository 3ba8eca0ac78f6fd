"""The door: who may come in, how much they may bring, and how errors look."""

import errno
import hmac
import logging
import socket
from collections.abc import Callable
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from wakeful.core.errors import ConfigError, Fatal, Rejected, Unavailable
from wakeful.plugin.http import MOST_BYTES
from wakeful.web.api import Api

log = logging.getLogger("wakeful")
TOO_LARGE = f"the body is over {MOST_BYTES // 2**20} MB"


def error(status: int, text: str, **headers: str) -> web.Response:
    return web.json_response({"error": text}, status=status, headers=headers)


def listen_on(address: str, config: Path) -> socket.socket:
    host, _, port = address.rpartition(":")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host.strip("[]"), int(port)), family=family)
    except OSError as error:
        cause = "the port is in use" if error.errno == errno.EADDRINUSE else error.strerror
        fix = f"set another [http] listen in {config}"
        raise Fatal(f"cannot listen on {address}: {cause}; {fix}") from error


def local_url(door: socket.socket) -> str:
    host, port = door.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def application(api: Api, token: Callable[[], str]) -> web.Application:
    app = web.Application(middlewares=[_door(token)], client_max_size=MOST_BYTES)
    app.add_routes(api.routes())
    return app


def _door(token: Callable[[], str]) -> Middleware:
    @web.middleware
    async def door(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path.startswith("/api/"):
            given = request.headers.get("Authorization", "").encode(errors="replace")
            if not hmac.compare_digest(given, f"Bearer {token()}".encode()):
                hint = {"WWW-Authenticate": "Bearer"}
                return error(401, "send the header Authorization: Bearer <token>", **hint)
        if (request.content_length or 0) > MOST_BYTES:
            return error(413, TOO_LARGE)
        try:
            return await handler(request)
        except web.HTTPRequestEntityTooLarge:
            return error(413, TOO_LARGE)
        except web.HTTPError as refusal:
            return error(refusal.status, refusal.text or refusal.reason)
        except (Rejected, ConfigError, web.RequestPayloadError) as refusal:
            return error(400, str(refusal))
        except Unavailable as outage:
            return error(503, str(outage), **{"Retry-After": f"{outage.retry_after_s or 30:.0f}"})
        except ConnectionError:
            return error(400, "the request was cut off")
        except Exception:
            log.exception("%s %s broke", request.method, request.path)
            return error(500, "wakeful has a fault; its log says more")

    return door
