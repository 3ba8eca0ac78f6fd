"""Reads a model's Markdown into a tree, from which the dashboard builds text and nothing else."""

from collections.abc import Sequence
from functools import lru_cache

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markdown_it.tree import SyntaxTreeNode

from wakeful.core.conversation import Json

# A text beyond any of these is shown as it is: it would take seconds, or overflow the stack.
MOST_CHARS, MOST_BRACKETS, MOST_CELLS, MOST_DEPTH = 20_000, 1000, 5000, 40
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])


def prose(markdown: str) -> Json:
    """A string, or {"tag", "children"}. A link also has `href`, and a numbered list `start`."""
    tree = len(markdown) <= MOST_CHARS and _parse(markdown)
    return tree or {"tag": "p", "children": [markdown]}


def with_prose(messages: list[dict[str, Json]]) -> list[dict[str, Json]]:
    """Only a report is Markdown."""
    return [m | {"prose": prose(m["text"])} if m["kind"] == "report" else m for m in messages]


@lru_cache(maxsize=128)
def _parse(markdown: str) -> Json:
    lines = markdown.splitlines()  # a table's short rows are filled up to its width
    cells = len(lines) * max((line.count("|") for line in lines), default=0)
    if cells > MOST_CELLS or markdown.count("[") > MOST_BRACKETS:
        return None
    tokens = _PARSER.parse(markdown)
    return _tree(SyntaxTreeNode(tokens)) if _depth(tokens) <= MOST_DEPTH else None


def _depth(tokens: Sequence[Token]) -> int:
    """The parser limits the nesting of all but emphasis."""
    return max((token.level + 1 + _depth(token.children or ()) for token in tokens), default=0)


def _tree(node: SyntaxTreeNode) -> Json:
    match node.type:
        case "softbreak" | "hardbreak":
            return "\n"
        case "text":
            return node.content
        case "image":
            return f"[image: {node.content or 'not loaded'}]"
        case "fence" | "code_block":
            return {"tag": "pre", "children": [node.content.rstrip("\n")]}
        case "code_inline":
            return {"tag": "code", "children": [node.content]}
    children = [_tree(child) for child in node.children]
    if node.is_root:
        return {"tag": "", "children": children}
    known = {name: node.attrs[name] for name in ("href", "start") if name in node.attrs}
    return {"tag": node.tag, "children": children, **known}
