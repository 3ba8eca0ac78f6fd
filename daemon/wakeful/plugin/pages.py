"""Turns a page into text that an expression or a model can read. Call it in a thread."""

import re
from contextlib import suppress
from copy import copy
from typing import Any
from urllib.parse import quote, urljoin

from wakeful.core.errors import Rejected
from wakeful.plugin.http import Response

CHARSET = re.compile(rb"""charset=["']?([\w-]+)""", re.IGNORECASE)
HIDDEN = re.compile(r"display\s*:\s*none", re.IGNORECASE)
MOST_LINKS, MOST_LINK_CHARS = 2000, 4000


def readable(html: str, links: bool = False) -> str:
    from inscriptis import get_text
    from inscriptis.model.config import ParserConfig

    config = ParserConfig(display_links=links)
    config.css = {tag: copy(style) for tag, style in config.css.items()}
    for style in config.css.values():
        style.padding_inline = 0  # deep lists would grow by their depth, only to be stripped
    text = get_text(html, config)
    return re.sub(r"\n{3,}", "\n\n", "\n".join(line.strip() for line in text.splitlines())).strip()


def check_selector(select: str) -> str:
    from cssselect import HTMLTranslator, SelectorError

    try:
        HTMLTranslator().css_to_xpath(select)
    except SelectorError as error:
        raise ValueError(f'{error}; write a CSS selector, like "#price"') from error
    return select


def text_of(response: Response, select: str | None = None, links_from: str | None = None) -> str:
    """With `links_from`, the page's own address, each link is followed by where it leads.

    Raises Rejected if `select` matches nothing.
    """
    from lxml import etree, html

    kind = response.headers.get("Content-Type", "").lower()
    is_html = "html" in kind or bool(select)
    text = response.text
    head = response.body[:1024] if is_html else b""
    declarations = kind.encode(errors="replace") + b" " + head
    if declared := CHARSET.search(declarations):
        with suppress(LookupError, ValueError):
            text = response.body.decode(declared[1].decode(), errors="replace")
    if not is_html:
        return text.strip()
    root = etree.fromstring(text.encode(errors="replace"), html.HTMLParser(encoding="utf-8"))
    parts = [] if root is None else root.cssselect(select) if select else [root]
    if select and not parts:
        raise Rejected(f"select = {select!r} matches nothing; see whether the page has changed")
    if not parts:
        return ""
    _drop_layout(root)
    if links_from:
        _spell_out_links(root, links_from)
    return "\n".join(readable(html.tostring(p, encoding="unicode", with_tail=False)) for p in parts)


def _drop_layout(root: Any) -> None:
    """Margins and columns are drawn with spaces, and a small page could ask for gigabytes."""
    for element in root.xpath("//*[@style]"):
        element.set("style", "display:none" if HIDDEN.search(element.get("style")) else "")
    for item in root.xpath("//li[string-length(@value) > 9]"):  # each later item would repeat it
        del item.attrib["value"]
    for element in list(root.iter("table", "tr")):
        element.tag = "div"
        for cell in list(element.iterchildren("td", "th"))[:-1]:
            cell.tail = " | "


def _spell_out_links(root: Any, url: str) -> None:
    """In angle brackets, which leave no doubt about where an address ends."""
    with suppress(ValueError):
        url = urljoin(url, root.xpath("string(//base/@href)")[:MOST_LINK_CHARS])
    for link in root.xpath("//a[@href][not(starts-with(@href, '#'))]")[:MOST_LINKS]:
        with suppress(ValueError):
            target = quote(urljoin(url, link.get("href").strip()), safe="%/:?#[]@!$&'()*+,;=")
            if target.startswith(("http://", "https://", "mailto:")):
                link.append(address := link.makeelement("span"))
                address.text = f" <{target}>"
