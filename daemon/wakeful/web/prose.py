"""Reads a model's Markdown into a tree, from which the dashboard builds text and nothing else."""

from functools import lru_cache

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from wakeful.core.conversation import Json

MOST_CHARS = 20_000  # a longer text is shown as it is
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])


def prose(markdown: str) -> Json:
    """A string, or {"tag", "children"}. A link also has `href`, and a numbered list `start`."""
    return _parse(markdown) if len(markdown) <= MOST_CHARS else {"tag": "p", "children": [markdown]}


def with_prose(messages: list[dict[str, Json]]) -> list[dict[str, Json]]:
    """Only a report is Markdown."""
    return [m | {"prose": prose(m["text"])} if m["kind"] == "report" else m for m in messages]


@lru_cache(maxsize=128)
def _parse(markdown: str) -> Json:
    return _tree(SyntaxTreeNode(_PARSER.parse(markdown)))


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
