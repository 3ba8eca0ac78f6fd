"""Brings what a page downloads into the workspace, within a limit."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from playwright.async_api import Download, Error, Page

from wakeful.core.conversation import Json
from wakeful.plugin import File, Rejected, workspace

MOST_BYTES = 50 * 2**20


@asynccontextmanager
async def forced(page: Page) -> AsyncIterator[None]:
    """Have Chromium save what it would show, such as a PDF or an image."""
    session = await page.context.new_cdp_session(page)

    async def mark(paused: Json) -> None:
        headers, changes = paused.get("responseHeaders", []), {}
        named = {header["name"].lower(): header["value"] for header in headers}
        if paused.get("responseStatusCode") == 200 and "html" not in named.get("content-type", ""):
            rest = named.get("content-disposition", "").partition(";")[2]
            headers = [each for each in headers if each["name"].lower() != "content-disposition"]
            headers.append({"name": "Content-Disposition", "value": f"attachment;{rest}"})
            changes = {"responseCode": 200, "responseHeaders": headers}
        with suppress(Error):
            method = "Fetch.continueResponse" if changes else "Fetch.continueRequest"
            await session.send(method, {"requestId": paused["requestId"], **changes})

    session.on("Fetch.requestPaused", mark)
    patterns = [{"resourceType": "Document", "requestStage": "Response"}]
    await session.send("Fetch.enable", {"patterns": patterns})
    try:
        yield
    finally:
        with suppress(Error):
            await session.detach()


async def save(download: Download, arriving: Path, folder: Path, secrets: Collection[str]) -> str:
    """Its path in the workspace. `arriving` is where Chromium writes."""
    ended = asyncio.ensure_future(download.failure())
    try:
        while not ended.done():
            await asyncio.wait([ended], timeout=0.05)
            if await asyncio.to_thread(_largest, arriving) > MOST_BYTES:
                raise Rejected(f"the file is over {MOST_BYTES // 2**20} MB")
        if failure := ended.result():
            raise Rejected(f"the download failed: {failure}")
        content = await asyncio.to_thread((await download.path()).read_bytes)
    finally:
        ended.cancel()
        await discard(download)
    if any(secret.encode() in content for secret in secrets):
        raise Rejected("the file holds one of the owner's secrets, and was not kept")
    file = File(download.suggested_filename, content)
    return await asyncio.to_thread(workspace.receive, folder, file)


async def discard(download: Download) -> None:
    with suppress(Error):
        await download.cancel()
        await download.delete()


def _largest(folder: Path) -> int:
    with suppress(FileNotFoundError):  # one was renamed just now
        return max((file.stat().st_size for file in folder.iterdir()), default=0)
    return 0
