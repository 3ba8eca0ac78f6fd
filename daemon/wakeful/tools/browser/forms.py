"""Fills in a form: its fields, its files and the owner's login."""

import asyncio
import mimetypes
from collections.abc import Collection
from pathlib import Path

from playwright.async_api import ElementHandle, Frame, Page

from wakeful.core.config import Login
from wakeful.core.conversation import Json
from wakeful.core.errors import Rejected
from wakeful.core.text import nearest
from wakeful.plugin import workspace
from wakeful.tools.browser import elements, outline
from wakeful.tools.browser.elements import Found
from wakeful.tools.browser.traffic import origin_of

PASSWORD = "input[type=password]:visible"
USER = "input:is([type=text], [type=email], [type=tel], :not([type])):visible:not([readonly])"
# Read as attributes, since a field that is named "action" hides the form's own property.
TARGET = """e => e.form && new URL(
  e.getAttribute('formaction') ?? Element.prototype.getAttribute.call(e.form, 'action') ?? '',
  document.baseURI).href"""
OPTIONS = "e => e.options && [...e.options].map(option => option.label)"
BEFORE = """(fields, password) => fields.findLastIndex(field => field.form === password.form
  && field.compareDocumentPosition(password) & Node.DOCUMENT_POSITION_FOLLOWING)"""
# Not by keys, which go wherever the focus is, and another site's frame can take the focus.
SET = """(field, value) => {
  Object.getOwnPropertyDescriptor(HTMLInputElement.prototype, 'value').set.call(field, value);
  for (const type of ['input', 'change']) field.dispatchEvent(new Event(type, {bubbles: true}));
}"""


def origin_of_frame(frame: Frame) -> str:
    """A frame that a script has written belongs to the one that holds it."""
    while frame.url.startswith("about:") and frame.parent_frame:
        frame = frame.parent_frame
    return origin_of(frame.url)


async def check_reach(found: Found, origins: Collection[str]) -> None:
    """Raises Rejected if it is another site's, or its form goes to one."""
    target = str(await found.element.evaluate(TARGET))
    others = {origin_of_frame(found.frame)}
    if target.startswith("http"):
        others.add(origin_of(target))
    if others := others.difference(origins):
        raise Rejected(f"that would send to {', '.join(sorted(others))}, which is not in `also`")


async def fill(page: Page, name: str, value: Json, origins: Collection[str]) -> None:
    found = await elements.find(page, elements.FILLED, name)
    await check_reach(found, origins)
    field = found.element
    if found.role in outline.BOXES:
        if not isinstance(value, bool):
            raise Rejected(f"{found.role} [{name}] takes true or false")
        if await field.is_checked() != value:
            await field.dispatch_event("click")  # the box itself is often hidden behind its label
    elif options := await field.evaluate(OPTIONS):
        wanted = [*map(str, value)] if isinstance(value, list) else [str(value)]
        for option in wanted:
            if option not in options:
                raise Rejected(f"[{name}] has no option {option!r}{nearest(option, options)}")
        await field.select_option(label=wanted)
    elif isinstance(value, bool | list):
        raise Rejected(f"{found.role} [{name}] takes text")
    else:
        await field.fill(str(value))


async def attach(page: Page, name: str, folder: Path, path: str, origins: Collection[str]) -> None:
    file = await asyncio.to_thread(workspace.read_to_send, folder, path)
    found = await elements.find(page, ["button"], name)
    await check_reach(found, origins)
    kind = mimetypes.guess_type(file.name)[0] or "application/octet-stream"
    async with page.expect_file_chooser() as chooser:
        await found.element.click()
    await (await chooser.value).set_files(
        {"name": file.name, "mimeType": kind, "buffer": file.content}
    )


async def log_in(page: Page, login: Login) -> list[ElementHandle]:
    """Returns the password's field, if any: some sites ask for it on a second page."""
    site, frame = origin_of(login.site), page.main_frame
    users, passwords = frame.locator(USER), await frame.locator(PASSWORD).element_handles()
    # A handle, unlike a locator, cannot follow the page to another site after this check.
    fields = await users.element_handles()
    if origin_of(frame.url) != site:
        raise Rejected(f"that login is only for {site}")
    if len(passwords) > 1:
        raise Rejected("the page has several password fields, so it is not clear which logs in")
    if not passwords and len(fields) != 1:
        raise Rejected("the page has no form to log in with; you may be logged in already")
    at = await users.evaluate_all(BEFORE, passwords[0]) if passwords else 0
    filled = [(fields[at], login.username)] if at >= 0 and login.username else []
    filled += [(field, login.password) for field in passwords]
    for field, _ in filled:
        target = str(await field.evaluate(TARGET))
        if target.startswith("http") and origin_of(target) != site:
            raise Rejected(f"that login is only for {site}, and the form goes elsewhere")
    for field, value in filled:
        await field.evaluate(SET, value)
    return passwords
