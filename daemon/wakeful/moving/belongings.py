"""What another agent's home holds, in terms that both formats share, and the ways to read it."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from unicodedata import normalize

import json5
from dotenv import dotenv_values

from wakeful.core.conversation import Json
from wakeful.core.errors import Rejected
from wakeful.core.text import describe

MOST_BYTES = 5 * 2**20  # of one file


@dataclass
class Report:
    """Each has a thing, and a note on it or the reason."""

    brought: list[tuple[str, str]] = field(default_factory=list)
    there: list[tuple[str, str]] = field(default_factory=list)
    left: list[tuple[str, str]] = field(default_factory=list)

    @contextmanager
    def trying(self, what: str) -> Iterator[None]:
        """One thing that cannot come along is listed, and stops no other."""
        try:
            yield
        except (Rejected, OSError) as error:
            self.left.append((what, getattr(error, "strerror", None) or describe(error)))


@dataclass
class Remembered:
    text: str
    place: str
    day: str


@dataclass
class Server:
    fields: dict[str, Json]
    include: list[str]
    exclude: list[str]


@dataclass
class Job:
    id: str
    name: str
    prompt: str
    when: dict[str, str]
    """As the keys of a cron trigger."""
    is_quiet: bool
    platforms: list[str]
    model: str


@dataclass
class Belongings:
    origin: str
    report: Report = field(default_factory=Report)
    variables: dict[str, str] = field(default_factory=dict)
    persona: dict[str, str] = field(default_factory=dict)
    memories: list[Remembered] = field(default_factory=list)
    skills: list[Path] = field(default_factory=list)
    """Of two with one name, the first counts."""
    skills_off: list[str] = field(default_factory=list)
    servers: dict[str, Server] = field(default_factory=dict)
    jobs: list[Job] = field(default_factory=list)

    def leave(self, what: str, why: str) -> None:
        self.report.left.append((what, why))

    def text(self, folder: Path, name: str) -> str:
        """For a prompt. The other agent could write here, so no link may lead elsewhere."""
        with self.report.trying(name):
            if not (folder / name).resolve().is_relative_to(folder.resolve()):
                raise Rejected(f"it is a link out of {folder}; put a copy in its place")
            return read(folder / name).strip()
        return ""


def read(path: Path) -> str:
    """Empty if there is no such file."""
    if not path.is_file():
        return ""
    if path.stat().st_size > MOST_BYTES:
        raise Rejected(f"{path} is over {MOST_BYTES // 2**20} MB")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeError as error:
        raise Rejected(f"{path} is not UTF-8; save it again as UTF-8") from error


def variables_in(text: str) -> dict[str, str]:
    values = dotenv_values(stream=io.StringIO(text), interpolate=False)
    return {name: value for name, value in values.items() if value}


def json5_in(path: Path) -> Json:
    """None if there is no such file."""
    try:
        return json5.loads(read(path).strip() or "null")
    except (ValueError, RecursionError) as error:
        cause = str(error).replace("<string>:", "line ")
        raise Rejected(f"{path} is not JSON: {cause}") from error


def jobs_in(path: Path) -> list[Json]:
    stored = json5_in(path) or []
    if not isinstance(jobs := table(stored).get("jobs", stored), list):
        raise Rejected("it has no list of jobs")
    return jobs


def table(value: Json, *keys: str) -> dict[str, Json]:
    """The table that the keys lead to. Anything else there counts as an empty one."""
    for key in keys:
        value = table(value).get(key)
    return {str(key): item for key, item in value.items()} if isinstance(value, dict) else {}


def words(value: Json) -> str:
    """A scalar as text. An escape can name half a character, which could not be stored."""
    if value is None or isinstance(value, dict | list):
        return ""
    text = json.dumps(value) if isinstance(value, bool) else str(value)
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def names(value: Json) -> list[str]:
    return [
        text for each in (value if isinstance(value, list) else [value]) if (text := words(each))
    ]


def duration(value: Json, unit_s: float = 1) -> str:
    if not isinstance(value, int | float) or not 1 <= value * unit_s < 10**9:
        raise Rejected("its interval is no number, or is under a second")
    seconds = round(value * unit_s)
    units = {"d": 86400, "h": 3600, "m": 60, "s": 1}
    return next(f"{seconds // n}{unit}" for unit, n in units.items() if seconds % n == 0)


def slug(name: str) -> str:
    plain = re.sub("[\u0300-\u036f]", "", normalize("NFKD", name).lower())
    return "-".join(re.findall(r"[a-z0-9]+", plain))[:64].rstrip("-")
