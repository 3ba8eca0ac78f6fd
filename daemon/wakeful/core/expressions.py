"""Conditions and {{ }} templates, in Jinja's immutable sandbox."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from wakeful.core.text import compact, describe, digest

if TYPE_CHECKING:
    from jinja2 import Environment

Scope = Mapping[str, Any]
MISSING = "it names a key that is not there"
TYPES = {str: "string", int: "number", float: "number", bool: "boolean", list: "array"}
TYPES |= {dict: "object", type(None): "null"}
WHOLE = re.compile(r"\s*\{\{((?:(?!\{\{|\}\}).)*)\}\}\s*", re.DOTALL)


class ExpressionError(ValueError):
    """An expression cannot be read, or cannot be evaluated on these values."""


@cache
def _environment(escape: Callable[[str], str] = str, is_strict: bool = False) -> "Environment":
    # Imported here: a configuration with no expression in it does not pay for Jinja.
    from jinja2 import ChainableUndefined, Undefined
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    class Missing(ChainableUndefined):
        """A missing key compares as false, and so does whatever is asked of it."""

        def __lt__(self, other: object) -> bool:  # type: ignore[override]
            return False

        def __call__(self, *args: object) -> "Missing":  # type: ignore[override]
            return self

        __le__ = __gt__ = __ge__ = __lt__  # type: ignore[assignment]

    class Sandbox(ImmutableSandboxedEnvironment):
        def getattr(self, obj: Any, attribute: str) -> Any:
            if isinstance(obj, dict) and attribute in obj:
                return obj[attribute]
            return super().getattr(obj, attribute)

        def is_safe_callable(self, obj: Any) -> bool:
            return isinstance(obj, Missing) or super().is_safe_callable(obj)

    def as_text(value: object) -> str:
        value = _listed(value)
        if is_strict and (isinstance(value, Undefined) or callable(value)):
            raise ValueError(MISSING)
        if value is None or isinstance(value, Undefined) or callable(value):
            return ""
        return escape(compact(value) if isinstance(value, dict | list | bool) else str(value))

    sandbox = Sandbox(undefined=Missing, finalize=as_text, keep_trailing_newline=True)
    sandbox.filters |= {"between": between, "wording": wording, "digest": digest}
    sandbox.tests["fits"] = fits
    return sandbox


def between(text: str, before: str, after: str) -> str:
    """What follows the first `before`, up to the next `after`. An empty one is the text's edge."""
    start = text.index(before) + len(before)
    return text[start : text.index(after, start) if after else None]


def wording(text: str) -> str:
    """With # for each word that is an id, a number or an address."""
    return " ".join("#" if re.search(r"[\d@]|://", word) else word for word in text.split())


def fits(value: object, shape: object) -> bool:
    """A shape is a type's name, or an object with exactly the value's keys and a shape for each."""
    if not isinstance(shape, dict):
        return shape in ("any", type_of(value))
    is_alike = isinstance(value, dict) and value.keys() == shape.keys()
    return is_alike and all(fits(value[key], shape[key]) for key in shape)  # type: ignore[index]


def type_of(value: object) -> str | None:
    return TYPES.get(type(value))


@lru_cache(maxsize=4096)
def _expression(source: str) -> Callable[..., Any]:
    return _environment().compile_expression(source, undefined_to_none=False)


@lru_cache(maxsize=4096)
def _template(
    source: str, escape: Callable[[str], str], is_strict: bool = False
) -> Callable[..., str]:
    return _environment(escape, is_strict).from_string(source).render


def _is_plain(source: str) -> bool:
    return "{{" not in source and "{%" not in source


def _attempt(source: str, work: Callable[[], Any]) -> Any:
    try:
        return work()
    except Exception as error:  # an expression can raise whatever Python can
        raise ExpressionError(f"{source!r}: {describe(error)}") from error


def _listed(value: object) -> object:
    """Filters such as `select` give an iterator, which is true even when it is empty."""
    return list(value) if isinstance(value, Iterator) else value


def check_expression(source: str) -> str:
    _attempt(source, lambda: _expression(source))
    return source


def check_template(source: str) -> str:
    if not _is_plain(source):
        _attempt(source, lambda: _template(source, str))
    return source


def evaluate(source: str, scope: Scope) -> Any:
    """The expression's value, or None for a missing key."""
    value = _value(source, scope)
    return None if callable(value) else value


def _value(source: str, scope: Scope) -> Any:
    """A missing key is callable, and so is `payload.items` where there is no such key."""
    return _attempt(source, lambda: _listed(_expression(source)(scope)))


def fill(written: Any, scope: Scope) -> Any:
    """Fill in each template in a value. One that is a single {{ }} keeps its value's type.

    A missing key is an error: a tool must not be called with a part of an argument left out.
    """
    if isinstance(written, dict):
        return {key: fill(item, scope) for key, item in written.items()}
    if isinstance(written, list):
        return [fill(item, scope) for item in written]
    if not isinstance(written, str) or _is_plain(written):
        return written
    if whole := WHOLE.fullmatch(written):
        value = _value(whole[1], scope)
        return _attempt(written, lambda: json.loads(json.dumps(value, default=_as_json)))
    return _attempt(written, lambda: _template(written, str, True)(scope))


def _as_json(value: object) -> str:
    if callable(value):
        raise ValueError(MISSING)
    return str(value)


def templates_in(written: object) -> Iterator[str]:
    if isinstance(written, dict | list):
        for item in written.values() if isinstance(written, dict) else written:
            yield from templates_in(item)
    elif isinstance(written, str) and not _is_plain(written):
        yield written


def render(source: str, scope: Scope, escape: Callable[[str], str] = str) -> str:
    """Fill in a template. Each value passes through `escape`, and is never rendered again."""
    if _is_plain(source):
        return source
    return str(_attempt(source, lambda: _template(source, escape)(scope)))
