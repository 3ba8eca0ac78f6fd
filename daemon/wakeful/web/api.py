"""The routes: each reads its input, does one thing in the engine, and answers."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Annotated, Literal, TypeVar

from aiohttp import web
from pydantic import Field, StringConstraints, ValidationError

from wakeful.core import journal as j
from wakeful.core.conversation import Json
from wakeful.core.errors import Rejected, Unavailable
from wakeful.core.events import Event
from wakeful.core.messages import SCHEDULE
from wakeful.core.settings import Settings
from wakeful.core.text import iso, nearest
from wakeful.engine import chat, family, hearing, intake, questions, router
from wakeful.engine.supervision import Supervisor
from wakeful.engine.supply import Suppliers
from wakeful.plugin import Channel, Chat, Trigger, parse_json
from wakeful.store import outbox, schedules, views
from wakeful.store import questions as stored_questions
from wakeful.store.writer import Store
from wakeful.web import operating, pages

S = TypeVar("S", bound=Settings)
Words = Annotated[str, StringConstraints(pattern=r"\S")]
STOP_WAIT_S = 2


class NewMessage(Settings):
    text: Words
    thread: Annotated[str, StringConstraints(min_length=1, max_length=500)] | None = None
    agent: str | None = None
    report: Literal["always", "if_needed"] = "always"
    followed: bool = False
    ask_via: list[str] | None = None


class GuestRequest(Settings):
    """From another program, whose words are outside text and can answer no question."""

    kind: Literal["notify", "ask", "task"]
    text: Words
    options: list[str] = []
    urgent: bool = False
    agent: str = "main"


class NewAnswer(Settings):
    answer: Words


class Firing(Settings):
    payload: Json = None
    fields: dict[str, Json] = {}


class Listing(Settings):
    status: Literal["", "queued", "running", "waiting", "done", "failed", "stopped"] = ""
    trigger: str = ""
    limit: Annotated[int, Field(ge=0, le=100_000)] = 1000


class Following(Settings):
    after: Annotated[int, Field(ge=0, lt=2**63)] = 0
    wait: Annotated[float, Field(ge=0, le=60)] = 0


def parse(model: type[S], data: Json) -> S:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, e['loc'])) or 'body'}: {e['msg']}" for e in error.errors())
        raise Rejected("; ".join(faults)) from error


async def body(request: web.Request, model: type[S]) -> S:
    try:
        return parse(model, parse_json(await request.read() or b"{}"))
    except ValueError as error:
        raise Rejected(f"the body is {error}") from error


def query(request: web.Request, model: type[S]) -> S:
    return parse(model, {key: value for key, value in request.query.items() if value})


class Api:
    def __init__(
        self,
        store: Store,
        supervisor: Supervisor,
        reload: Callable[[], Awaitable[list[str]]],
        suppliers: Suppliers,
    ) -> None:
        self._store, self._supervisor, self._reload = store, supervisor, reload
        self._ports, self._suppliers = supervisor.ports, suppliers
        self._followers: defaultdict[str, set[asyncio.Event]] = defaultdict(set)
        store.on("moved", self._moved)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/hooks/{name}", self.hook),
            web.post("/channels/{name}", self.callback),
            web.get("/healthz", self.healthz),
            web.get("/api/status", self.status),
            web.post("/api/reload", self.reload),
            web.post("/api/triggers/{name}/fire", self.fire),
            web.get("/api/messages", self.messages),
            web.post("/api/messages", self.tell),
            web.post("/api/guest", self.guest),
            web.get("/api/runs", self.runs),
            web.get("/api/runs/{id}", self.run),
            web.post("/api/runs/{id}/stop", self.stop),
            web.post("/api/runs/{id}/retry", self.retry),
            web.post("/api/runs/{id}/seen", self.seen),
            web.get("/api/questions", self.questions),
            web.post("/api/questions/{id}", self.answer),
            web.post("/api/channels/{name}/pair", self.pair),
            web.delete("/api/schedules/{id}", self.unschedule),
            web.get("/api/rules", self.rules),
            web.delete("/api/rules/{id}", self.revoke),
            *pages.routes(self._store),
            *operating.routes(self._supervisor),
        ]

    async def hook(self, request: web.Request) -> web.Response:
        name = request.match_info["name"]
        trigger = self._store.config.triggers.get(name)
        port = self._ports.source(name)
        response = await trigger.receive(request, port) if isinstance(trigger, Trigger) else None
        if response is None:
            raise web.HTTPNotFound(text=f"there is no webhook {name!r}")
        return response

    async def callback(self, request: web.Request) -> web.Response:
        name = request.match_info["name"]
        channel, link = self._store.config.channels.get(name), self._ports.link(name)
        response = await channel.receive(request, link) if isinstance(channel, Channel) else None
        if response is None:
            raise web.HTTPNotFound(text=f"there is no channel {name!r} that takes callbacks")
        return response

    async def pair(self, request: web.Request) -> web.Response:
        name, channels = request.match_info["name"], self._store.config.channels
        chats = [name for name, channel in channels.items() if isinstance(channel, Chat)]
        if name not in chats:
            raise web.HTTPNotFound(
                text=f"there is no two-way channel {name!r}{nearest(name, chats)}"
            )
        return web.json_response({"code": await self._store.write(hearing.offer_code, name)})

    async def unschedule(self, request: web.Request) -> web.Response:
        id = request.match_info["id"].removeprefix(SCHEDULE)
        if not await self._store.write(schedules.remove, id):
            raise web.HTTPNotFound(text=f"no agent has made a schedule {id!r}")
        return web.json_response({"status": "cancelled"})

    async def healthz(self, request: web.Request) -> web.Response:
        if self._store.is_full:
            raise Unavailable("cannot write to the disk")
        return web.json_response({"status": "ok"})

    async def status(self, request: web.Request) -> web.Response:
        contacts = {key: iso(at) for key, at in sorted(self._supervisor.contacts().items())}
        live = {"usd_per_day": self._store.config.limits.usd_per_day, "last_good": contacts}
        return web.json_response(await self._store.read(views.status) | live)

    async def reload(self, request: web.Request) -> web.Response:
        return web.json_response({"status": "reloaded", "notes": await self._reload()})

    async def fire(self, request: web.Request) -> web.Response:
        name, firing = request.match_info["name"], await body(request, Firing)
        if name not in (triggers := self._store.config.triggers):
            raise web.HTTPNotFound(text=f"there is no trigger {name!r}{nearest(name, triggers)}")
        event = Event(firing.payload, fields=firing.fields)
        status = await intake.emit(self._store, name, [event], None, self._ports.home.workspace)
        return web.json_response({"status": status}, status=202)

    async def messages(self, request: web.Request) -> web.Response:
        limit = query(request, Listing).limit
        return web.json_response(await self._store.read(views.list_messages, limit))

    async def tell(self, request: web.Request) -> web.Response:
        new = await body(request, NewMessage)
        self._check_agent(agent := new.agent or "main")
        route = j.Route(quiet=new.report == "if_needed", followed=new.followed)
        if new.ask_via:
            route["ask_via"] = [*new.ask_via, *self._store.config.owner_channels]
        taken = await self._store.write(
            chat.hear, chat.Said(new.text, "the API", new.thread, route, agent)
        )
        return web.json_response({"run": taken.run, "reply": taken.reply}, status=202)

    async def guest(self, request: web.Request) -> web.Response:
        new = await body(request, GuestRequest)
        self._check_agent(new.agent)
        run = await self._store.write(
            family.for_guest, new.kind, new.text, new.options, new.urgent, new.agent
        )
        return web.json_response({"run": run}, status=202)

    async def runs(self, request: web.Request) -> web.Response:
        asked = query(request, Listing)
        found = await self._store.read(views.list_runs, asked.status, asked.trigger, asked.limit)
        return web.json_response(found)

    async def run(self, request: web.Request) -> web.Response:
        asked = query(request, Following)
        return web.json_response(
            await self._follow(request, asked, lambda run: bool(run["journal"]))
        )

    async def stop(self, request: web.Request) -> web.Response:
        await self._store.write(router.stop, request.match_info["id"])
        until_ended = Following(after=2**62, wait=STOP_WAIT_S)
        run = await self._follow(request, until_ended, lambda run: False)
        return web.json_response({"status": run["status"]})

    async def retry(self, request: web.Request) -> web.Response:
        await self._follow(request, Following(after=2**62), lambda run: True)
        try:
            await self._store.write(router.retry, request.match_info["id"])
        except Rejected as refusal:
            raise web.HTTPConflict(text=str(refusal)) from refusal
        return web.json_response({"status": "queued"})

    async def seen(self, request: web.Request) -> web.Response:
        await self._store.write(outbox.drop_held, request.match_info["id"])
        return web.json_response({"status": "seen"})

    async def questions(self, request: web.Request) -> web.Response:
        return web.json_response(await self._store.read(views.list_questions))

    async def answer(self, request: web.Request) -> web.Response:
        id, new = request.match_info["id"], await body(request, NewAnswer)
        match await self._store.write(questions.answer, id, new.answer, "the API"):
            case "unknown":
                raise web.HTTPNotFound(text=f"there is no question {id!r}")
            case "settled":
                raise web.HTTPConflict(text=f"question {id} is already settled")
        return web.json_response({"status": "answered"})

    async def rules(self, request: web.Request) -> web.Response:
        return web.json_response(await self._store.read(views.list_grants))

    async def revoke(self, request: web.Request) -> web.Response:
        if not await self._store.write(stored_questions.revoke_grant, request.match_info["id"]):
            raise web.HTTPNotFound(text=f"there is no saved rule {request.match_info['id']!r}")
        return web.json_response({"status": "revoked"})

    async def _follow(
        self, request: web.Request, asked: Following, is_news: Callable[[views.Document], bool]
    ) -> views.Document:
        """The run, once there is news of it, it has ended, or the wait is over."""
        id, moved = request.match_info["id"], asyncio.Event()
        until = asyncio.get_running_loop().time() + asked.wait
        self._followers[id].add(moved)
        try:
            while run := await self._store.read(views.show_run, id, asked.after):
                is_live = run["status"] in views.LIVE
                if is_news(run) or not is_live or asyncio.get_running_loop().time() >= until:
                    return run
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(until):
                        await moved.wait()
                moved.clear()
            raise web.HTTPNotFound(text=f"there is no run {id!r}")
        finally:
            self._followers[id].remove(moved)
            if not self._followers[id]:
                del self._followers[id]

    def _check_agent(self, name: str) -> None:
        if name not in (agents := self._store.config.agents):
            raise Rejected(f"there is no agent {name!r}{nearest(name, agents)}")

    def _moved(self, id: str) -> None:
        for follower in self._followers.get(id, ()):
            follower.set()
