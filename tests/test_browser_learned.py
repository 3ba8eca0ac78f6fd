"""A job in real Chromium becomes a workflow, and is learned again when the site changes."""

import re

from tests.conftest import serving
from tests.rig import OPS
from tests.servers.site import Site
from tests.standins.model import Say, Use
from tests.test_browser import do, goes_on_to, log_in, order
from tests.test_learned_workflows import LEARNING, event_in

site = serving(Site)
JOB = """
[triggers.hook]
type = "webhook"
signature = "none"
prompt = "Log in at SITE/login and order this."

[[rules]]
tool = "browser"
when = "args.url in ['SITE/login', 'SITE/order'] and not args.also"
then = "allow"
"""


def shopper(site):
    """A model that goes by the page that it saw last."""

    def script(seen):
        if seen.tools == ["explain_arguments"]:
            return Use(("explain_arguments", {"templates": {}}))
        if "received/" in seen.last:
            return Say("Ordered.")
        if "link [Receipt]" in seen.last:
            return do("download", name="Receipt")
        if "textbox [Item]" in seen.last:
            return order(
                site, event_in(seen)["item"], re.findall(r"button \[(.*?)]", seen.last)[-1]
            )
        if "link [New order]" in seen.last:
            return do("click", name="New order")
        return log_in(site)["button [Log in]" in seen.last]

    return script


async def test_a_job_is_learned_after_three_runs_and_again_when_its_button_is_renamed(rig, site):
    items = iter(["Tea", "Rye", "Figs", "Oats", "Salt", "Rice", "Jam", "Oil", "Soap"])

    async def model_calls_for_an_order():
        item, asked, ordered = next(items), len(rig.model.requests), len(site.orders)
        await rig.hook({"item": item})
        [run] = await rig.api("GET", "runs?trigger=hook&limit=1")
        await goes_on_to(rig, run["parent"] or run["id"], "done")
        assert [each["item"] for each in site.orders[ordered:]] == [item]
        receipts = rig.home.workspace.glob(f"received/*/{len(site.orders)}.txt")
        assert [receipt.read_text() for receipt in receipts] == [f"1 x {item}"]
        return len(rig.model.requests) - asked

    async def accept(button):
        rig.clock.advance(seconds=2)
        offer = await rig.question()
        assert button in offer["text"]
        await rig.answer(offer)
        await rig.ended(offer["run"])

    rig.model.script = shopper(site)
    await rig.start(OPS, LEARNING, site.settings, JOB.replace("SITE", site.url))
    assert [await model_calls_for_an_order() for _ in range(3)] == [6, 6, 6]
    await accept("Place order")
    assert await model_calls_for_an_order() == 0

    site.button = "Buy now"
    assert [await model_calls_for_an_order() for _ in range(3)] == [3, 3, 3]
    await accept("Buy now")
    assert await model_calls_for_an_order() == 0
    assert len(site.logins) == len(site.orders) == 8
