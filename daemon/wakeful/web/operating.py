"""The routes for operators."""

from aiohttp import web

from wakeful.engine.supervision import Supervisor


def routes(supervisor: Supervisor) -> list[web.RouteDef]:
    return []
