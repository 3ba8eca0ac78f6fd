"""Serves the dashboard's files, under a policy that lets nothing else load or run."""

from pathlib import Path

from aiohttp import web

STATIC = Path(__file__).with_name("static")
FILE = r"{file:[a-z]+\.(?:js|css|svg)}"
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
HEADERS = {
    "Content-Security-Policy": POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
    "Cache-Control": "no-store",
}


def routes() -> list[web.RouteDef]:
    return [
        web.get("/", index),
        web.get(f"/static/{FILE}", asset),
        web.get("/login", login),
        web.get(f"/login/{FILE}", login_asset),
    ]


async def index(request: web.Request) -> web.FileResponse:
    """The dashboard."""
    return web.FileResponse(STATIC / "index.html")


async def asset(request: web.Request) -> web.FileResponse:
    """One of the dashboard's scripts or styles."""
    return web.FileResponse(STATIC / request.match_info["file"])


async def login(request: web.Request) -> web.FileResponse:
    """The login page."""
    return login_page(200)


async def login_asset(request: web.Request) -> web.FileResponse:
    """One of the login page's scripts or styles."""
    return web.FileResponse(STATIC / "login" / request.match_info["file"])


def login_page(status: int) -> web.FileResponse:
    return web.FileResponse(STATIC / "login" / "index.html", status=status)
