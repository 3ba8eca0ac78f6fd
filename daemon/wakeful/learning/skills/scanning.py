"""Refuses a tool whose code hides what it does from a reader. The sandbox is what confines it."""

import ast
import re
import unicodedata
from collections.abc import Iterator, Mapping

from wakeful.core.errors import Rejected
from wakeful.learning.skills import format
from wakeful.learning.skills.declared import SCRIPT, TEST

MOST_CHARS = 100_000
RUNS_DATA = {"eval", "exec", "compile", "__import__", "__builtins__"}
MODULES = {"builtins", "ctypes", "importlib", "marshal", "pickle", "runpy"}
SIGNS = {
    "an encoded block": r"[A-Za-z0-9+/_-]{200}|(?:\\x[0-9a-fA-F]{2}){40}",
    "what looks like a key": r"PRIVATE KEY-----|\b(?:sk-|ghp_|xox[bp]-|AKIA)[\w-]{16}",
    "an encoding of its own": r"\A(?:.*\n)?[ \t]*#.*coding[:=](?![ \t]*(?i:utf-?8)\s)",
}


def scan(files: Mapping[str, bytes]) -> None:
    """Raises Rejected, with each finding and its line."""
    found = [
        f"{path}, line {line}: {what}"
        for path, content in files.items()
        if path.endswith(".py")
        for line, what in _findings(path, format.decoded(path, content))
    ]
    if found:
        raise Rejected("the scan found " + "; ".join(found[:10]))


def _findings(path: str, code: str) -> Iterator[tuple[int, str]]:
    if len(code) > MOST_CHARS:
        raise Rejected(f"{path} is over {MOST_CHARS:,} characters")
    for what, sign in SIGNS.items():
        if found := re.search(sign, code):
            yield code.count("\n", 0, found.start()) + 1, what
    for number, line in enumerate(code.split("\n"), 1):
        if not line.isascii() and any(unicodedata.category(c) == "Cf" for c in line):
            yield number, "an invisible character; write it as an escape"
    try:
        tree = ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        yield getattr(error, "lineno", None) or 1, f"no Python ({getattr(error, 'msg', error)})"
        return
    for node in ast.walk(tree):
        match node:
            case ast.Name(id=name, ctx=ast.Load()) if name in RUNS_DATA:
                yield node.lineno, f"{name}, which runs text as code"
            case ast.Import() | ast.ImportFrom():
                names = [node.module] if isinstance(node, ast.ImportFrom) else []
                for module in names or [alias.name for alias in node.names]:
                    if (module or "").partition(".")[0] in MODULES:
                        yield node.lineno, f"{module}, which can run code that is not shown"
    if path == SCRIPT and not any(getattr(node, "name", "") == "run" for node in tree.body):
        yield 1, "no function run"
    if path == TEST and not any(map(_asserts, ast.walk(tree))):
        yield 1, "a test that asserts nothing"


def _asserts(node: ast.AST) -> bool:
    if isinstance(node, ast.Assert):
        return not isinstance(node.test, ast.Constant)
    return isinstance(node, ast.Attribute) and node.attr.startswith("assert")
