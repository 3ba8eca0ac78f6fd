"""The checks of a learned workflow: what was so in every run, and might be why they went alike."""

import re
from collections.abc import Iterator, Sequence

from wakeful.core.conversation import Json
from wakeful.core.expressions import type_of
from wakeful.learning.workflows.explaining import Sources, Values, is_constant, literal, lookups

MOST_KEYS, MOST_CONSTANTS = 16, 16
PROSE_WORDS = 5
WORD = re.compile(r"[\u2e80-\ud7ff]|[^\W\d_]{2,}")


def checks_on(name: str, values: Values) -> list[str]:
    """Its shape, and each flag, short word or empty list in it that never varied."""
    fixed = sorted(_constants(name, values))[:MOST_CONSTANTS]
    return [*has_shape(name, values, 2), *(check for *_, check in fixed)]


def has_shape(name: str, values: Values, depth: int = 0) -> list[str]:
    shape = _shape(values, depth)
    return [f"{name} is fits({shape!r})"] * (shape != "any")


def _shape(values: Values, depth: int) -> Json:
    kinds = {type_of(value) for value in values}
    if kinds == {"object"} and depth and len(values[0]) <= MOST_KEYS:
        keys = values[0].keys()
        if all(value.keys() == keys for value in values):
            return {key: _shape([value[key] for value in values], depth - 1) for key in keys}
    return kinds.pop() if len(kinds) == 1 else "any"


def _constants(name: str, values: Values) -> Iterator[tuple[int, bool, str]]:
    """Each with its rank: those near the top say the most, and then flags."""
    for path, found in lookups(name, values, 3):
        first, depth = found[0], len(re.findall(r"[.[]", path))
        if is_constant(found) and not isinstance(first, dict | list) and len(str(first)) <= 60:
            yield depth, not isinstance(first, bool), f"{path} == {literal(first)}"
        elif all(isinstance(value, list) for value in found) and is_constant([*map(bool, found)]):
            yield depth, False, f"{path}|length {'>' if first else '=='} 0"


def lengths_of(used: str, sources: Sources) -> list[str]:
    """The first of a list that always had one item may stand for all of its items."""
    lists = (used[: found.start()] for found in re.finditer(r"\[\d+\]", used))
    sizes = {name: {*map(len, sources[name])} for name in lists if name in sources}
    return [f"{name}|length == {min(size)}" for name, size in sizes.items() if len(size) == 1]


def prose_in(new: Sources, known: Sequence[Values]) -> list[str]:
    """The texts that bring words of their own. No check can tell what the agent made of those."""
    found = []
    for name, texts in new.items():
        if all(isinstance(text, str) for text in texts):
            words = [
                {*WORD.findall(text.lower())}
                for text in texts
                if len(text.split()) > 1 or not text.isascii()
            ]
            if len(words) == len(texts):
                common = set.intersection(*words)
                earlier = {w for values in known for w in WORD.findall(str(values).lower())}
                is_long = max(map(len, words)) >= PROSE_WORDS
                found += [name] * (
                    is_long and any(len(own - common - earlier) > 1 for own in words)
                )
    return found
