"""Reads and writes a SKILL.md: front matter with a name and a description, then instructions."""

import re

from wakeful.core.errors import Rejected
from wakeful.core.records import record
from wakeful.core.text import exact

MAIN = "SKILL.md"
MOST_BYTES, MOST_FRONT_CHARS, MOST_DESCRIPTION_CHARS = 256 * 2**10, 16_000, 1024
PARTS = re.compile(r"\s*---[ \t]*\n(.*?\n)??---[ \t]*(?:\n|\Z)(.*)", re.DOTALL)
# Many published skills have "description: Use when: ...", which is no YAML until it is quoted.
BARE_COLON = re.compile(r"(?m)^(description: +)([^\s\"'|>].*?:(?: .*)?)$(?!\n[ \t])")


@record
class Text:
    name: str
    description: str
    body: str
    front: str = ""
    """As its author wrote it."""


def check_name(name: str) -> str:
    if len(name) > 64 or not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name):
        rule = "up to 64 lower-case letters and digits, with single hyphens between them"
        raise Rejected(f"the name {name[:80]!r} must be {rule}")
    return name


def decoded(path: str, content: bytes) -> str:
    try:
        return re.sub(r"\r\n?", "\n", content.decode("utf-8-sig"))
    except UnicodeError as error:
        raise Rejected(f"{path} is not UTF-8 text") from error


def parse(content: bytes, folder: str) -> Text:
    """Raises Rejected. A skill that gives no name has its folder's."""
    if len(content) > MOST_BYTES:
        raise Rejected(f"{MAIN} is over {MOST_BYTES // 2**10} KB; move detail to other files")
    if not (parts := PARTS.fullmatch(decoded(MAIN, content))):
        raise Rejected(f"{MAIN} must begin with front matter between two lines of ---")
    front = BARE_COLON.sub(lambda found: found[1] + _quoted(found[2]), parts[1] or "")
    fields = _fields(front)
    name = fields["name"][0].strip() if "name" in fields else folder
    if not (description := " ".join(fields.get("description", [""])[0].split())):
        raise Rejected(f"{MAIN} needs a description in its front matter")
    if len(description) > MOST_DESCRIPTION_CHARS:
        raise Rejected(f"the description is over {MOST_DESCRIPTION_CHARS:,} characters")
    return Text(check_name(name), description, parts[2].strip(), front)


def compose(name: str, description: str, body: str, front: str = "") -> bytes:
    """The rest of `front`, such as a licence, stays as it is."""
    for key, value in (("name", name), ("description", description)):
        if found := _fields(front).get(key):
            _, start, end = found
            # A block takes its last line break.
            gap = "\n" if front[start:end].endswith("\n") else ""
            front = front[:start] + _quoted(value) + gap + front[end:]
        else:
            front += f"{key}: {_quoted(value)}\n"
    return f"---\n{front}---\n\n{body.strip()}\n".encode(errors="replace")


def _quoted(text: str) -> str:
    return exact(" ".join(text.split()))


def _fields(front: str) -> dict[str, tuple[str, int, int]]:
    """The values that are text, and where each stands. No tag or alias is ever built."""
    import yaml

    if len(front) > MOST_FRONT_CHARS:
        raise Rejected(f"the front matter is over {MOST_FRONT_CHARS:,} characters")
    try:
        root = yaml.compose(front, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        place = f"line {mark.line + 2} of {MAIN}" if mark else "the front matter"
        raise Rejected(f"{place} is not YAML: {problem}") from error
    return {
        key.value: (_whole(value.value), value.start_mark.index, value.end_mark.index)
        for key, value in (root.value if isinstance(root, yaml.MappingNode) else ())
        if isinstance(key, yaml.ScalarNode) and isinstance(value, yaml.ScalarNode)
    }


def _whole(text: str) -> str:
    """An escape in YAML can name half a character, which could not be stored or sent."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
