"""The browser at ordinary work, in real Chromium."""

import asyncio
import json
from contextlib import suppress

import psutil
from aiohttp import web

from tests.conftest import serving
from tests.rig import OPS, steps, until
from tests.servers.site import Site, page
from tests.standins.model import Say, Use

site = serving(Site)
ALLOW = '[[rules]]\ntool = "browser"\nthen = "allow"'


def do(action, **args):
    return Use(("browser", {"action": action, **args}))


def log_in(site):
    url = f"{site.url}/login"
    return [do("open", url=url), do("submit", url=url, login="shop", name="Log in")]


def order(site, item="Tea", button="Place order"):
    fields = {"Item": item, "Speed": "Fast", "Gift": True}
    return do("submit", url=f"{site.url}/order", fields=fields, name=button)


async def start(rig, *actions, text="Go."):
    """A run that makes these calls, in a conversation of its own."""
    rig.model.script = steps(*actions, Say("Done."))
    return await rig.tell(text, thread=f"t{len(rig.model.requests)}")


async def goes_on_to(rig, run, status):
    """Each step has the whole of a wait's patience, since a browser is slow on a busy machine."""

    async def is_there():
        return (await rig.run(run))["status"] == status

    async def has_moved():
        await asyncio.sleep(0.05)
        return len(rig.model.requests) > count or await is_there()

    while not await is_there():
        count = len(rig.model.requests)
        await until(has_moved)


async def results(rig, run):
    await goes_on_to(rig, run, "done")
    return rig.model.requests[-1].results


async def browse(rig, *actions, text="Go."):
    return await results(rig, await start(rig, *actions, text=text))


def seen(result):
    assert not result.is_error, result.text
    return json.loads(result.text)


def serve(world, path, body):
    world.answers[path] = lambda hit: page(path, body)
    return world.url + path


def chromiums(parent=None):
    """Playwright's driver, and all below it."""
    drivers = [child for child in psutil.Process(parent).children() if "node" in child.name()]
    return [process for driver in drivers for process in (driver, *driver.children(True))]


def have_ended(processes):
    with suppress(psutil.NoSuchProcess):
        return not any(p.is_running() and p.status() != "zombie" for p in processes)


async def test_it_logs_in_orders_and_downloads_with_a_yes_for_each_form(rig, site):
    await rig.start(OPS, site.settings)
    shopping = [do("click", name="New order"), order(site), do("download", name="Receipt")]
    run = await start(rig, *log_in(site), *shopping, do("screenshot"))

    asked = await rig.question()
    assert f"{site.url}/login" in asked["text"] and not site.logins
    await rig.answer(asked)
    await until(lambda: site.logins)
    asked = await rig.question()
    for shown in (f"{site.url}/order", '"Item": "Tea"', '"Count": "1"', '(hidden)": "main"'):
        assert shown in asked["text"]
    assert "always" not in asked["options"] and not site.orders

    processes = chromiums()
    rig.clock.advance(minutes=6)  # the owner takes their time, and Chromium is closed meanwhile
    await until(lambda: rig.clock.advance(minutes=1) or have_ended(processes))
    await rig.answer(asked)
    *_, form, _, receipt, screenshot = await results(rig, run)

    assert site.orders == [
        {"account": "main", "item": "Tea", "count": "1", "speed": "Fast", "gift": "on"}
    ]
    assert "spinbutton [Count] = 1\ncombobox [Speed]\n  option [Slow]" in seen(form)["outline"]
    assert (rig.home.workspace / seen(receipt)["file"]).read_text() == "1 x Tea"
    picture = (rig.home.workspace / seen(screenshot)["file"]).read_bytes()
    assert picture.startswith(b"\x89PNG") and rig.model.requests[-1].media
    await until(lambda: not [*rig.home.path.glob("browser/pages/*")])
    processes = chromiums()
    await rig.stop()
    await until(lambda: have_ended(processes))


async def test_a_kill_leaves_no_process_and_a_yes_holds_only_for_the_page_that_was_shown(rig, site):
    logging_in = '[[rules]]\ntool = "browser"\nwhen = "args.login == \'shop\'"\nthen = "allow"'
    await rig.spawn(OPS, site.settings, logging_in)
    run = await start(rig, *log_in(site), do("click", name="New order"), order(site), order(site))
    asked, processes = await rig.question(), chromiums(rig.process.pid)
    assert len(processes) > 2

    await rig.kill()
    await rig.start()
    await until(lambda: have_ended(processes))
    site.price = "500 euros"
    await rig.answer(asked)
    await until(lambda: len(rig.model.requests[-1].results) == 4)

    refused = rig.model.requests[-1].results[-1]
    assert refused.is_error and "is now different" in refused.text and "500 euros" in refused.text
    assert not site.orders
    await rig.answer(await rig.question())
    await results(rig, run)
    assert (len(site.logins), len(site.orders)) == (1, 1)


WIDGETS = """
<button onclick="this.after('Opened')">Menu</button>
<button onclick="this.after(Object.assign(document.createElement('a'),
  {href: '/table', textContent: 'Late'}))">More</button>
<a href=/table>Same</a> <a href=/table>Same</a> <a href=/report>Report</a>
<button onclick="Object.assign(document.createElement('a'), {download: '../../x.csv',
  href: self.URL.createObjectURL(new Blob(['a,b']))}).click()">Export</button>
<iframe srcdoc="<p>In a frame"></iframe>
"""
TABLE = """<table><tr><td>Bill 1<td><a href=/one>View</a><tr><td>Bill 12<td><a href=/two>View</a>
</table>"""
APP = """<p>Note <input id=note></p> <input type=file aria-label=Scan id=scan>
<label><input type=radio name=r>Red</label> <label><input type=radio name=r id=blue>Blue</label>
<button onclick="confirm('Sure?') && scan.files[0].text().then(text => fetch('/api',
  {method: 'POST', body: [note.value, text, blue.checked]})).then(() => this.after('Saved'))">
Save</button>
<form action=/found target=_blank><input type=search name=q aria-label=Search></form>
<form action=/lost method=post><button>Pay</button></form>"""


async def test_what_real_sites_need(rig, site, world):
    widgets, app = serve(world, "/widgets", WIDGETS), serve(world, "/app", APP)
    serve(world, "/table", TABLE)
    world.answers["/report"] = lambda _: web.Response(body=b"%PDF-", content_type="application/pdf")
    world.answers |= {"/two": 404, "/lost": "drop", "/found": "Three teas"}
    await rig.start(OPS, site.settings)
    (rig.home.workspace / "scan.txt").write_text("scanned")

    _, _, menu, export, report, _, twice, missing, misfit = await browse(
        rig,
        do("open", url=widgets),
        do("click", name="More"),
        do("click", name="Menu"),
        do("download", name="Export"),
        do("download", url=f"{world.url}/report"),
        do("open", url=f"{world.url}/table"),
        do("click", name="View"),
        do("click", name="View", within="Bill 12"),
        do("click", name="View", fields={}),
        text=f"See {world.url}/report",
    )
    assert "Opened" in seen(menu)["outline"] and "In a frame" in seen(menu)["outline"]
    assert (rig.home.workspace / seen(export)["file"]).read_text() == "a,b"
    assert (rig.home.workspace / seen(report)["file"]).read_text() == "%PDF-"
    assert twice.is_error and "2 elements are link [View]" in twice.text
    assert missing.is_error and "HTTP 404" in missing.text and not world.at("/one")
    assert misfit.is_error and "click does not take fields" in misfit.text

    await rig.reload(OPS, site.settings, ALLOW)
    _, renamed, typed, saved, found, lost = await browse(
        rig,
        do("open", url=app),
        do("submit", url=app, name="Store"),
        do("type", url=app, fields={"Note": "<b>é</b>", "Blue": True}),
        do("submit", url=app, files={"Scan": "scan.txt"}, name="Save"),
        do("submit", url=app, fields={"Search": "tea"}, name="Search"),
        do("submit", url=app, name="Pay"),
    )
    assert renamed.is_error and "no element [Store]" in renamed.text
    assert "button [Save]" in renamed.text
    assert "radio [Blue] (checked)" in seen(typed)["outline"]
    assert "Saved" in seen(saved)["outline"] and seen(saved)["dialogs"] == ["Sure?"]
    assert [hit.body.decode() for hit in world.at("/api")] == ["<b>é</b>,scanned,true"]
    assert (seen(found)["url"], seen(found)["outline"]) == (
        f"{world.url}/found?q=tea",
        "Three teas",
    )
    assert "Outcome unknown" in lost.text and await rig.told("alert")
    assert len(world.at("/lost")) == 1


async def test_a_missing_chromium_is_named(rig, site):
    await rig.start(OPS, '[browser]\nexecutable = "no-such-chromium"')
    [result] = await browse(rig, do("open", url=site.url))
    assert result.is_error and "no-such-chromium is not installed" in result.text
    assert (
        "browser" in rig.model.requests[0].system and "browser" not in rig.model.requests[0].tools
    )
