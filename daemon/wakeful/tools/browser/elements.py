"""Finds the one element that a role and a name mean, or says what there is instead."""

import asyncio
import re
import time
from collections.abc import Sequence
from typing import Any, cast

from playwright.async_api import Frame, Locator, Page

from wakeful.core.errors import Rejected
from wakeful.core.records import record
from wakeful.core.text import shorten
from wakeful.tools.browser import outline

FILLED = (*outline.FIELDS, *outline.BOXES)
PRESSED = ("button", "link", "tab", "menuitem", "option", "treeitem", *outline.BOXES)
PATIENCE_S, MOST_LISTED, MOST_ALIKE = 1, 60, 300
# Its own text, and then that of each thing around it.
SURROUNDINGS = """element => {
  const texts = []
  for (; element && element !== document.body; element = element.parentElement)
    if (texts.push(element.innerText ?? '') && texts.at(-1).length > 5000) break
  return texts
}"""


@record
class Found:
    element: Locator
    role: str
    frame: Frame


async def find(page: Page, roles: Sequence[str], name: str, within: str = "") -> Found:
    """The first of the roles that has the name wins. Raises Rejected."""
    # Without what a match ignores, which could carry data to the page.
    name = " ".join(re.sub(r"[\u200b\u00ad]", "", name).split())
    give_up_at = time.monotonic() + PATIENCE_S  # for one that a script is about to add
    while not (found := await _matches(page, roles, name, within)):
        if time.monotonic() > give_up_at:
            raise Rejected(await _missing(page, roles, name, within))
        await asyncio.sleep(0.2)
    if len(found) > 1 and not await _lead_to_one_place(found):
        raise Rejected(
            f"{len(found)} elements are {found[0].role} [{name}]. "
            "Give `within`: text that only the right one's row or section has"
        )
    return found[0]


async def _matches(page: Page, roles: Sequence[str], name: str, within: str) -> list[Found]:
    frames = await outline.frames_of(page)
    for role in roles:
        if found := await _nearest(frames, role, name, within):
            return found
    if roles is FILLED:  # many a field has no label, but only some text beside it
        return await _nearest(frames, "textbox", "", name) or await _nearest(
            frames, "combobox", "", name
        )
    return []


async def _nearest(frames: list[Frame], role: str, name: str, within: str) -> list[Found]:
    found: list[tuple[int, Found]] = []
    for frame in frames:
        if role == "text":
            elements = frame.get_by_text(name, exact=True).filter(visible=True)
        else:
            elements = frame.get_by_role(cast(Any, role), name=name, exact=True)
        for at in range(min(await elements.count(), MOST_ALIKE)):
            if (distance := await _distance(elements.nth(at), within)) is not None:
                found.append((distance, Found(elements.nth(at), role, frame)))
    least = min((distance for distance, _ in found), default=0)
    return [each for distance, each in found if distance == least]


async def _distance(element: Locator, words: str) -> int | None:
    """Compared here, since a page can overhear what a script in it is given."""
    if not words:
        return 0
    whole = re.compile(r"(?i)(?<!\w)" + r"\s+".join(map(re.escape, words.split())) + r"(?!\w)")
    texts = await element.evaluate(SURROUNDINGS)
    return next((steps for steps, text in enumerate(texts) if whole.search(str(text))), None)


async def address_of(found: Found) -> str:
    """Where it leads, if it is a plain link to another page."""
    script = "e => e.getAttribute('href')?.trim().startsWith('#') ? '' : e.href"
    address = await found.element.evaluate(script) if found.role == "link" else ""
    return address if isinstance(address, str) and address.startswith("http") else ""


async def _lead_to_one_place(found: list[Found]) -> bool:
    addresses = {await address_of(each) for each in found[:20]}
    return len(found) <= 20 and len(addresses) == 1 and "" not in addresses


async def _missing(page: Page, roles: Sequence[str], name: str, within: str) -> str:
    lines = [line for line in (await outline.of_page(page)).lines if line.role in FILLED + PRESSED]
    lines.sort(key=lambda line: (line.role not in roles, line.role in ("link", "option")))
    labels = [*dict.fromkeys(shorten(line.label, 100) for line in lines)]
    listed = ", ".join([*labels[:MOST_LISTED], "…"] if len(labels) > MOST_LISTED else labels)
    kind = roles[0] if len(roles) == 1 else "field" if roles is FILLED else "element"
    where = f" within {within!r}" if within else ""
    return f"the page has no {kind} [{name}]{where}. It has: {listed or 'nothing to work'}"
