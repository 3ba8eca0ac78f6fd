"""Small pieces of wording that messages share."""

import json
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from hashlib import sha256
from random import SystemRandom

_compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def nearest(word: str, known: Iterable[str], list_choices: bool = True) -> str:
    """The end of an error message: the likely spelling, or else a short list of choices."""
    from difflib import get_close_matches

    choices = sorted(known)
    if close := get_close_matches(word, choices, n=1):
        return f"; did you mean {close[0]!r}?"
    return f"; choose from {', '.join(choices)}" if list_choices and 0 < len(choices) <= 25 else ""


def shorten(text: str, limit: int) -> str:
    """Keep the head and the tail of a text that is over the limit."""
    if len(text) <= limit:
        return text
    gap = f" [… {len(text) - limit:,} characters …] "
    room = max(0, limit - len(gap))
    return text[: room - room // 4] + gap + text[len(text) - room // 4 :]


def compact(value: object) -> str:
    return _compact(value)


def exact(value: object) -> str:
    """JSON for a person who must trust it: nothing in it is invisible or reorders the line."""
    return visible(json.dumps(value, ensure_ascii=False))


def visible(text: str) -> str:
    return "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in text)


def dollars(usd: float) -> str:
    return f"${usd:.4f}" if 0 < usd < 0.1 else f"${usd:.2f}"


def describe(error: BaseException) -> str:
    return str(error) or type(error).__name__


def digest(value: object) -> str:
    return sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:16]


def new_id(length: int) -> str:
    """Hard to guess, and easy to type on a phone: no capitals, and no 0, 1, i, l or o."""
    return "".join(SystemRandom().choices("23456789abcdefghjkmnpqrstuvwxyz", k=length))


def iso(at: float | None) -> str | None:
    return None if at is None else datetime.fromtimestamp(at, UTC).isoformat("T", "milliseconds")


def printable(text: str) -> str:
    """For a terminal, where an escape sequence in outside text could rewrite the screen."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", text.replace("\r\n", "\n"))


def tagged(tag: str, text: str, **attributes: str) -> str:
    """Fence outside text, so that it cannot close the fence itself."""
    named = "".join(f" {key}={compact(value)}" for key, value in attributes.items() if value)
    return f"<{tag}{named}>\n{text}".replace(f"</{tag}", f"<\\/{tag}") + f"\n</{tag}>"


def utf16_units(text: str) -> int:
    """A text's length as chat services count it."""
    return len(text.encode("utf-16-le")) // 2
