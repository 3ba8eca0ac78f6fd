"""Chromium, logged in to a rig's dashboard."""

import shutil

QUIET = ("--disable-background-networking", "--disable-component-update", "--disable-quic")


async def start_chromium(playwright):
    program = shutil.which("chromium") or shutil.which("google-chrome")
    assert program, "the dashboard's tests need Chromium on PATH"
    return await playwright.chromium.launch(executable_path=program, args=[*QUIET, "--disable-gpu"])


async def log_in(rig, page):
    await page.goto(rig.url + (await rig.api("POST", "sessions"))["path"])
    await page.get_by_role("heading", name="Spending").wait_for()
