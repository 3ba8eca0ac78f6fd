"""The routes for operators. What they need is imported by their first request."""

import asyncio
from functools import cache
from typing import TYPE_CHECKING

from aiohttp import web

from wakeful.engine.supervision import Supervisor

if TYPE_CHECKING:
    from wakeful.web.metrics import Metrics


def routes(supervisor: Supervisor) -> list[web.RouteDef]:
    started_at, one_scrape = supervisor.ports.store.clock.now(), asyncio.Lock()

    @cache
    def load_metrics() -> "Metrics":
        from wakeful.web.metrics import Metrics

        return Metrics(supervisor, started_at)

    async def metrics(request: web.Request) -> web.Response:
        """The figures for Prometheus."""
        async with one_scrape:
            source = await asyncio.to_thread(load_metrics)
            page, content_type = await source.scrape(request.headers.get("Accept", ""))
        return web.Response(body=page, headers={"Content-Type": content_type})

    return [web.get("/metrics", metrics), web.get("/api/openapi.json", description)]


async def description(request: web.Request) -> web.Response:
    """This description, as OpenAPI 3.1."""
    return web.json_response(await asyncio.to_thread(_describe, request.app.router))


def _describe(router: web.UrlDispatcher) -> object:
    from wakeful.web.openapi import describe

    return describe(router.routes())
