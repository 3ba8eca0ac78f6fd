"""Tries everything that a configuration names, spending nothing and sending nothing."""

import asyncio
import re
import shutil
from collections.abc import Awaitable
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast
from urllib.parse import urlsplit

from wakeful.cli import client
from wakeful.core.clock import Clock
from wakeful.core.config import Config, McpConfig, ModelConfig, ToolConfig
from wakeful.core.conversation import Json
from wakeful.core.errors import Fatal
from wakeful.core.text import describe, exact, shorten
from wakeful.engine import hearing, links, mcp
from wakeful.home.folder import Home
from wakeful.home.loading import load_and_try
from wakeful.models import open_model
from wakeful.plugin import Channel, Http, Owner, Trigger
from wakeful.store import inbox, kept
from wakeful.tools import sandbox
from wakeful.web.server import listen_on

TIMEOUT_S = 30
LEAST_FREE_MB = 100
MOST_SUGGESTED = 30


@dataclass
class Bystander:
    """A Source and a Link that read what the daemon has kept, and change none of it."""

    name: str
    kind: str
    folder: Home
    config: Config
    http: Http
    clock: Clock = field(default_factory=Clock)

    def __post_init__(self) -> None:
        self.home, self.zone = self.folder.path, self.config.zone
        self.callback_url = links.public(self.config, f"/channels/{self.name}")

    async def recall(self, key: str) -> Json:
        return client.read(self.folder, kept.get, f"{self.kind}:{self.name}", key)

    async def cursor(self) -> Json:
        return await self.recall(kept.CURSOR)

    async def owner(self) -> Owner:
        channel = self.config.channels[self.name]
        if owner := client.read(self.folder, hearing.owner_of, self.name, channel):
            return owner
        raise hearing.unpaired(self.name)

    async def keep(self, key: str, value: Json) -> None:
        pass

    def alive(self) -> None:
        pass


async def examine(home: Home) -> list[dict[str, Json]]:
    config, http = load_and_try(home), Http()
    checks: dict[str, Awaitable[str]] = {"home": _home(home), "http": _port(home, config)}
    checks |= {f"model {name}": _model(model) for name, model in config.models.items()}
    for kind, plugins in (("trigger", config.triggers), ("channel", config.channels)):
        for name, plugin in plugins.items():
            assert isinstance(plugin, Trigger | Channel)
            checks[f"{kind} {name}"] = plugin.probe(
                cast(Any, Bystander(name, kind, home, config, http))
            )
    checks |= {f"tool {name}": _tool(tool, home) for name, tool in config.tools.items()}
    checks |= {f"mcp {name}": _server(each, config, home) for name, each in config.mcp.items()}
    checks["sandbox"] = _sandbox()
    if config.browser.model_fields_set:
        checks["browser"] = _browser(config)

    async def finding(what: str, check: Awaitable[str]) -> dict[str, Json]:
        try:
            ok, detail = True, await asyncio.wait_for(check, TIMEOUT_S)
        except TimeoutError:
            ok, detail = False, f"no answer in {TIMEOUT_S} s; check its address and the firewall"
        except Exception as error:  # each failure is a finding
            ok, detail = False, describe(error)
        return {"what": what, "ok": ok, "detail": config.secrets.redact(detail)}

    try:
        return await asyncio.gather(*(finding(what, check) for what, check in checks.items()))
    finally:
        await http.close()


async def _home(home: Home) -> str:
    client.read(home, inbox.backlogs)
    if (free_mb := shutil.disk_usage(home.path).free // 2**20) < LEAST_FREE_MB:
        raise Fatal(f"only {free_mb} MB are free on the disk of {home.path}; make room")
    return f"{home.path}, {free_mb:,} MB free"


async def _port(home: Home, config: Config) -> str:
    if address := home.daemon():
        return f"the daemon runs at {address['url']}"
    listen_on(config.http.listen, home.config).close()
    return f"{config.http.listen} is free; `wakeful serve` starts the daemon"


async def _model(settings: ModelConfig) -> str:
    model = open_model(settings)
    try:
        return await model.probe()
    finally:
        await model.close()


async def _sandbox() -> str:
    if why := await asyncio.to_thread(sandbox.unavailable):
        return f"none, so each command will ask first: {why}"
    return "commands run in it"


async def _browser(config: Config) -> str:
    from wakeful.tools.browser.chromium import running

    with TemporaryDirectory() as scratch:
        async with running(config.browser.executable, Path(scratch)) as browser:
            return f"Chromium {browser.version} starts"


async def _server(settings: McpConfig, config: Config, home: Home) -> str:
    await mcp.import_sdk()
    from wakeful.tools.mcp import connect, usable

    def shown(line: str) -> str:
        return shorten(config.secrets.redact(line), 500)

    async with connect(settings, home.path, shown) as connection:
        tools = await connection.listed()
    listing, faults = await asyncio.to_thread(usable, tools, config.secrets)
    asking = {name for name in listing if mcp.risk_of(settings, name) == "high"}
    # A name that is also a glob would bring other tools in with it.
    reading = [
        f'{exact(tool.name)} = "low"'
        for tool in tools
        if tool.name in asking and not re.search(r"[*?[]", tool.name)
        if tool.annotations and tool.annotations.read_only_hint
    ]
    found = [f"{len(listing)} tools, of which {len(asking)} ask first", *faults[:3]]
    if reading:
        table = ", ".join(reading[:MOST_SUGGESTED])
        found.append(
            f"it says that {len(reading)} only read; if you trust it: risk = {{ {table} }}"
        )
    return "; ".join(found)


async def _tool(tool: ToolConfig, home: Home) -> str:
    if tool.command:
        program = str(home.path / tool.command[0]) if "/" in tool.command[0] else tool.command[0]
        if not (found := shutil.which(program)):
            raise Fatal(
                f"there is no program {tool.command[0]!r}; install it or give its full path"
            )
        return f"runs {found}"
    if tool.url:
        url = urlsplit(tool.url)
        port = url.port or (443 if url.scheme == "https" else 80)
        try:
            (await asyncio.open_connection(url.hostname, port))[1].close()
        except OSError as error:
            raise Fatal(f"cannot connect to {url.hostname}:{port}; check its url") from error
        return f"{url.hostname}:{port} takes connections"
    return f"imports {tool.function}"
