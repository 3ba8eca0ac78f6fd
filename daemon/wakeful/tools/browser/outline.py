"""A page as text: its accessibility tree, with nothing in it that differs between two visits."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import urljoin

from playwright.async_api import Error, Frame, Locator, Page

from wakeful.core.conversation import Json
from wakeful.core.records import record
from wakeful.tools.browser.traffic import origin_of

FIELDS = ("textbox", "searchbox", "combobox", "listbox", "spinbutton", "slider")
BOXES = ("checkbox", "radio", "switch")
STATES = ("checked", "selected", "pressed", "expanded", "disabled", "invalid")
WRAPPERS = ("document", "generic", "rowgroup", "paragraph", "text", "strong", "emphasis")
MOST_FRAMES, MOST_LINES = 10, 20_000
# What a form would send that the tree does not show. Tokens are new at each visit and say nothing.
UNSEEN = """root => ({
  base: document.baseURI,
  hidden: [...root.querySelectorAll('input[type=hidden]')]
    .filter(e => e.value && e.value.length <= 200 && !/csrf|xsrf|token|nonce/i.test(e.name))
    .map(e => [`${e.name} (hidden)`, e.value]),
})"""


@record
class Line:
    depth: int
    role: str
    name: str = ""
    value: str = ""
    states: str = ""
    url: str = ""

    @property
    def label(self) -> str:
        return f"{self.role} [{self.name}]" if self.name else self.role

    @property
    def words(self) -> str:
        if self.role in WRAPPERS and not self.name:
            return "  " * self.depth + self.value
        value, states = self.value and f" = {self.value}", self.states and f" ({self.states})"
        return "  " * self.depth + self.label + value + states


@record
class Outline:
    lines: list[Line]
    held: list[list[str]]

    @property
    def text(self) -> str:
        return "\n".join(f"{line.words} {line.url}".rstrip() for line in self.lines)


async def frames_of(page: Page) -> list[Frame]:
    """The page's own, and then those that show."""
    frames = [page.main_frame]
    for frame in page.frames[1:][: 5 * MOST_FRAMES]:
        with suppress(Error):  # it has gone since
            is_loaded = frame.url and not frame.url.startswith("chrome-error:")
            if is_loaded and await (await frame.frame_element()).is_visible():
                frames.append(frame)
    return frames[:MOST_FRAMES]


async def of_page(page: Page) -> Outline:
    main, *others = await frames_of(page)
    whole = await of_element(main.locator(":root"))
    for frame in others:
        with suppress(Error):
            part = await of_element(frame.locator(":root"), depth=1)
            name = origin_of(frame.url) if frame.url.startswith("http") else ""
            whole.lines.extend([Line(0, "frame", name), *part.lines])
            whole.held.extend(part.held)
    return whole


async def of_element(element: Locator, depth: int = 0) -> Outline:
    tree, unseen = await asyncio.gather(element.aria_snapshot_json(), element.evaluate(UNSEEN))
    return await asyncio.to_thread(_outline, tree, unseen, depth)


def _outline(tree: Json, unseen: Json, depth: int) -> Outline:
    lines = [*_lines(tree, depth, str(unseen["base"]))]
    labels = {(line.depth, line.name) for line in lines if line.role in FIELDS + BOXES}
    lines = [
        each for each in lines if each.role != "text" or (each.depth, each.value) not in labels
    ]
    hidden = [[str(name), str(value)] for name, value in unseen["hidden"]]
    held = [*_held(lines), *hidden]
    if len(lines) > MOST_LINES:
        lines[MOST_LINES:] = [Line(0, "text", value=f"[{len(lines) - MOST_LINES:,} more lines]")]
    return Outline(lines, held)


def _lines(nodes: Json, depth: int, base: str) -> Iterator[Line]:
    for node in nodes:
        node = {"role": "text", "text": node} if isinstance(node, str) else node
        role, name, children = node["role"], node.get("name", ""), node.get("children", [])
        value, url = node.get("text", ""), ""
        if role == "row" and children:
            name = ""  # it repeats the cells
        with suppress(ValueError):
            url = urljoin(base, node["url"]) if node.get("url", "#") != "#" else ""
        is_shown = bool(name or value) or role not in (*WRAPPERS, "iframe")
        if is_shown:
            states = ", ".join(state for state in STATES if node.get(state))
            yield Line(depth, role, name, value, states, url if url.startswith("http") else "")
        yield from _lines(children, depth + is_shown, base)


def _held(lines: list[Line]) -> Iterator[list[str]]:
    field = ""
    for line in lines:
        if line.role in FIELDS:
            field = line.name or line.role
            if line.value:
                yield [field, line.value]
        elif line.role == "option" and "selected" in line.states:
            yield [field, line.name]
        elif line.role in BOXES and "checked" in line.states:
            yield [line.name or line.role, "ticked"]
