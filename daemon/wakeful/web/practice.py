"""The route that starts a practice run."""

import asyncio
from typing import Annotated

from aiohttp import web
from pydantic import Field

from wakeful.core.settings import Settings
from wakeful.engine.ports import Ports
from wakeful.web.inputs import body


class Practice(Settings):
    topic: Annotated[str, Field(max_length=2000)] = ""
    usd: Annotated[float, Field(gt=0, le=1000)] = 0.5
    agent: str = "main"


def routes(ports: Ports) -> list[web.RouteDef]:
    async def practise(request: web.Request) -> web.Response:
        from wakeful.learning.skills import practice

        asked, store = await body(request, Practice), ports.store
        practice.check_agent(store.config, asked.agent)
        if topic := asked.topic.strip():
            gap: practice.Gap | None = practice.Gap(topic, "", "topic")
        else:
            broken = await asyncio.to_thread(practice.broken_tools, ports.home)
            gap = await store.read(practice.next_gap, asked.agent, broken)
        if not gap:
            return web.json_response({"run": None, "about": None})
        run = await store.write(practice.start, gap, asked.agent, asked.usd)
        return web.json_response({"run": run, "about": gap.about}, status=202)

    return [web.post("/api/practice", practise)]
