"""Runs a skill's tool, and its test, in the sandbox and nowhere else."""

import asyncio
import json
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from pathlib import Path
from tempfile import mkdtemp

from wakeful.core.config import Sandbox
from wakeful.core.errors import Rejected
from wakeful.core.text import shorten
from wakeful.home.folder import Home
from wakeful.learning.skills import declared, scanning
from wakeful.learning.skills.bundle import Bundle
from wakeful.learning.skills.library import Library
from wakeful.plugin.process import Ended
from wakeful.plugin.tool import Args
from wakeful.tools import sandbox
from wakeful.tools.mounts import LENT, Loan

TEST_S = 60


@asynccontextmanager
async def lent(home: Home) -> AsyncIterator[Path]:
    """A folder for one command in the sandbox. Raises Rejected if there is no sandbox."""

    def make() -> Path:
        if why := sandbox.unavailable():
            raise Rejected(f"this needs the sandbox, and {why}")
        home.cache.mkdir(0o700, exist_ok=True)
        return Path(mkdtemp(prefix="lent-", dir=home.cache))

    folder = await asyncio.to_thread(make)
    try:
        yield folder
    finally:
        await asyncio.to_thread(shutil.rmtree, folder, True)


def inspect(draft: Bundle) -> None:
    """What can be told without running it. It blocks, and raises Rejected."""
    parts = {"script": declared.SCRIPT, "parameters": declared.SCHEMA, "test": declared.TEST}
    for part, path in parts.items():
        if path not in draft.files:
            raise Rejected(f"a tool needs its {part} ({path})")
    declared.parameters_of(draft.text.name, draft.files[declared.SCHEMA])
    scanning.scan(draft.files)


async def test(library: Library, draft: Bundle, settings: Sandbox) -> Ended:
    """With no network, workspace or further folder, so a test can neither read nor harm."""
    bare = {"network": False, "read": [], "timeout": min(settings.timeout, timedelta(0, TEST_S))}
    ended = await _run(library, draft.text.name, draft, settings.model_copy(update=bare))
    return Ended(ended.exit_code, shorten(ended.out, 4000), shorten(ended.err, 4000))


async def call(library: Library, name: str, args: Args, settings: Sandbox) -> Ended:
    return await _run(library, name, args, settings)


async def _run(library: Library, name: str, given: Bundle | Args, settings: Sandbox) -> Ended:
    is_test = isinstance(given, Bundle)
    async with lent(library.home) as folder:
        await asyncio.to_thread(_lay_out, library, folder, given)
        command = f"python3 -B {LENT}/harness.py {'test' if is_test else 'call'} {_module(name)}"
        loan = Loan(folder, hides_workspace=is_test)
        return await sandbox.run(command, library.home.workspace, settings, loan)


def _lay_out(library: Library, folder: Path, given: Bundle | Args) -> None:
    """Each tool's skill becomes a Python package, so that one tool can import another."""
    shutil.copy(Path(__file__).with_name("harness.py"), folder)
    (packages := folder / "skills").mkdir()
    (packages / "__init__.py").touch()
    if isinstance(given, Bundle):
        given.write(packages / _module(given.text.name))
    else:
        (folder / "arguments.json").write_text(json.dumps(given))
    home = library.home.path
    for name, skill in library.found().skills.items():
        if declared.has_tool(skill.folder) and not (link := packages / _module(name)).exists():
            link.symlink_to(home.resolve() / skill.folder.relative_to(home))


def _module(name: str) -> str:
    return name.replace("-", "_")
