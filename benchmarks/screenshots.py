"""Pictures of each page of the dashboard, empty and full: python -m benchmarks.screenshots DIR"""

import asyncio
import random
import sqlite3
import sys
from contextlib import closing
from datetime import timedelta
from pathlib import Path

from playwright.async_api import async_playwright

from benchmarks.daemon import bench_rig
from tests.dashboard import log_in, start_chromium
from tests.rig import OPS, SHOP, until
from tests.standins.model import Fail, Say, Use

SCREENS = {
    "desktop": {"viewport": {"width": 1280, "height": 1100}},
    "phone": {"viewport": {"width": 390, "height": 800}, "is_mobile": True, "has_touch": True},
}
PAGES = (
    "",
    "messages",
    "runs",
    "chat",
    "triggers",
    "memory",
    "skills",
    "workflows",
    "rules",
    "cost",
)
HOME = """
[triggers.orders]
type = "webhook"
signature = "none"
when = "payload.amount > 0"
prompt = "A customer has written. Check the order, and refund it if the policy allows."

[triggers.inbox]
type = "webhook"
signature = "none"
prompt = "Tell me if this mail needs me today."

[triggers.briefing]
type = "cron"
cron = "30 7 * * 1-5"
prompt = "Write my morning briefing."

[workflows.refunds]
steps = [{ tool = "lookup", args = { order = "{{ payload.order }}" } }]

[limits]
usd_per_day = 1.0

[agents.main]
reflect = false
"""
BRIEFING = """Three things today:

- **10:00** Dentist. The tram is on time.
- The electricity bill of 84.20 is due on Friday.
- Rain from four, says [the forecast](https://weather.example.org/today)."""


async def live_a_month(rig):
    """Returns the id of a run that has been approved."""
    model, rng = rig.model, random.Random(3)
    await rig.reload(OPS, SHOP, HOME)
    rig.world.answers["/lookup"] = '{"status": "delivered", "total": 49.0, "days_since": 6}'
    with closing(sqlite3.connect(rig.home.database)) as db, db:
        for ago in range(1, 30):
            day = (rig.clock.local() - timedelta(ago)).date().isoformat()
            db.execute("INSERT INTO tallies VALUES (?, 'usd', ?)", (day, rng.uniform(0.12, 0.7)))

    async def happen(start, *script, answer=None):
        rig.clock.advance(minutes=rng.randint(9, 40))
        model.will(*script)
        await start
        if answer:
            await rig.answer(await rig.question(), answer)
        await rig.settled()
        return (await rig.runs())[0]["id"]

    def complaint(order, text):
        look = Use(("lookup", {"order": order}), text="I will check the order first.")
        event = rig.hook({"order": order, "amount": 49, "message": text}, "orders")
        return event, look, Use(("refund", {"order": order}), output_tokens=2400)

    def chat(text):
        return rig.tell(text, thread="dashboard:main")

    remind = {"action": "add", "message": "Water the plants.", "cron": "0 9 * * 5"}
    await happen(
        chat("I take the train, never the plane. Remind me on Fridays to water the plants."),
        Use(("remember", {"text": "I take the train, never the plane.", "kind": "user"})),
        Use(("schedule", remind)),
        Say("Noted, and the reminder is set for Fridays at nine."),
    )
    await happen(rig.hook({"subject": "Weekly digest"}, "inbox"), Fail(400, message="Bad input"))
    await happen(rig.hook({"amount": 0, "order": "A-1040"}, "orders"))
    refunded = await happen(
        *complaint("A-1041", "The lamp arrived with a cracked shade."),
        Say("Refunded order **A-1041**: the lamp arrived cracked, within the 30 days."),
        answer="yes",
    )
    await happen(
        rig.hook({"subject": "Bin collection moves to Tuesdays"}, "inbox"),
        Use(("remember", {"text": "The bins are collected on Tuesdays from March."})),
        Say("The bins go out on Tuesdays from March. Nothing to do today.", output_tokens=3000),
    )
    await happen(chat("What is on today?"), Say(BRIEFING, output_tokens=5000))
    await happen(*complaint("A-1042", "Wrong size, and I would like my money back."))
    await until(lambda: rig.api("GET", "questions"))
    return refunded


async def break_down(rig):
    await rig.answer(await rig.question(), "always")
    await rig.settled()
    await rig.api("POST", "triggers/briefing/pause")
    rig.model.script = lambda seen: Fail(401, message="invalid x-api-key")
    await rig.tell("And tomorrow?", thread="dashboard:main")
    await until(lambda: any("is down" in text for text in rig.world.texts("alert")))


async def photograph(rig, browser, folder, label, pages, scheme):
    for name, screen in SCREENS.items():
        context = await browser.new_context(color_scheme=scheme, locale="en-GB", **screen)
        page = await context.new_page()
        page.on("pageerror", print)
        await page.clock.set_fixed_time(rig.clock.now())
        await page.goto(rig.url)
        await page.screenshot(path=folder / f"{label}-{name}-login.png")
        await log_in(rig, page)
        for where in pages:
            await page.goto("about:blank")
            await page.goto(f"{rig.url}/#/{where}")
            await page.locator("main h1").wait_for()
            await page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
            file = f"{label}-{name}-{where.partition('/')[0] or 'home'}.png"
            await page.screenshot(path=folder / file)
        await context.close()


async def main(folder):
    async with bench_rig() as rig, async_playwright() as playwright:
        browser = await start_chromium(playwright)
        await rig.start("")
        await photograph(rig, browser, folder, "empty", PAGES, "light")
        pages = (*PAGES, f"run/{await live_a_month(rig)}")
        for scheme in ("light", "dark"):
            await photograph(rig, browser, folder, scheme, pages, scheme)
        await break_down(rig)
        await photograph(rig, browser, folder, "down", ("", "chat", "triggers", "rules"), "light")


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
