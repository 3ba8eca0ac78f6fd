"""Starts the machine's Chromium so that it reaches nothing but the proxies that it is given."""

import os
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from playwright.async_api import Browser, Error, async_playwright

from wakeful.core.errors import Rejected
from wakeful.core.text import shorten
from wakeful.plugin.process import inherited

PROGRAMS = (
    *("chromium", "chromium-browser", "google-chrome", "google-chrome-stable"),
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)
# This list takes the place of Playwright's, so it begins with those that Playwright relies on.
# The last line is the address bar, which would cost each run a process of its own.
UNWANTED = """
    AvoidCorsURLLoaderRestartOnRedirect AvoidUnnecessaryBeforeUnloadCheckSync PaintHolding
    DestroyProfileOnBrowserClose HttpsUpgrades HttpsFirstBalancedModeAutoEnable
    AimEnabled LensOverlay MediaRouter NetworkTimeServiceQuerying OptimizationHints
    AutofillServerCommunication PreconnectToSearch Translate SpareRendererForSitePerProcess
    NetworkErrorLogging Reporting
    WebUIOmniboxPopup WebUIOmniboxAimPopup WebUIOmniboxFullPopup
"""
# Playwright itself turns off background networking, sync, updates and extensions.
FLAGS = (
    "--proxy-server=socks5://nowhere.invalid:1",  # for Chromium's own requests
    "--proxy-bypass-list=<-loopback>",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--disable-blink-features=SharedWorker",  # whose requests Playwright does not see
    f"--disable-features={','.join(UNWANTED.split())}",
    "--disable-quic",
    "--disable-gpu",
    "--disable-domain-reliability",
)


@asynccontextmanager
async def running(executable: str | None, scratch: Path) -> AsyncIterator[Browser]:
    """Playwright's driver ends it when the daemon's pipe closes, and so after `kill -9` too."""
    names = [executable] if executable else PROGRAMS
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        raise Rejected(
            f"{names[0]} is not installed; the owner can install it, or set browser.executable"
        )
    async with async_playwright() as playwright:
        try:
            browser = await playwright.chromium.launch(
                executable_path=program,
                args=FLAGS,
                chromium_sandbox=os.geteuid() != 0,  # as root it does not start with one
                env={
                    **inherited(),
                    "XDG_CONFIG_HOME": str(scratch),
                    "XDG_CACHE_HOME": str(scratch),
                },
                downloads_path=scratch / "downloads",
                handle_sigint=False,  # the daemon first lets the calls under way end
                handle_sighup=False,
                timeout=60_000,
            )
        except Error as error:
            if "sandboxing failed" in error.message:  # whose own advice is to turn the sandbox off
                fix = "the owner must allow user namespaces, as docs/browser.md says"
                raise Rejected(f"Chromium sandboxing failed: {fix}") from error
            raise Rejected(f"{program} does not start: {shorten(error.message, 1500)}") from error
        try:
            yield browser
        finally:
            await browser.close()
