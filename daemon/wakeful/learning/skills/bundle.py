"""All the files of one skill, in memory, so that what was looked at is what gets installed."""

import os
import re
import stat
from collections.abc import Iterator, Mapping
from hashlib import sha256
from pathlib import Path

from wakeful.core.errors import Rejected
from wakeful.core.records import record
from wakeful.core.text import digest
from wakeful.learning.skills import format
from wakeful.learning.skills.format import MAIN, Text
from wakeful.plugin import workspace
from wakeful.store.files import sync_folder

MOST_FILES, MOST_BYTES, MOST_DEPTH = 1000, 50 * 2**20, 6
LITTER = (".git", "__pycache__", "node_modules", ".venv", ".DS_Store")


@record
class Bundle:
    text: Text
    files: Mapping[str, bytes]
    programs: frozenset[str] = frozenset()
    """The files that may be executed."""
    left_out: tuple[str, ...] = ()
    """Links, and whatever else is no plain file."""

    @property
    def digest(self) -> str:
        return digest({path: sha256(data).hexdigest() for path, data in self.files.items()})

    def write(self, folder: Path) -> None:
        """Into a new folder, and on the disk before this returns."""
        for path, content in self.files.items():
            (file := folder / path).parent.mkdir(0o700, parents=True, exist_ok=True)
            with file.open("xb") as opened:
                os.fchmod(opened.fileno(), 0o700 if path in self.programs else 0o600)
                opened.write(content)
                opened.flush()
                os.fsync(opened.fileno())
        for each in {above for path in self.files for above in Path(path).parents}:
            sync_folder(folder / each)


def of(
    files: Mapping[str, bytes],
    folder: str,
    programs: frozenset[str] = frozenset(),
    left_out: tuple[str, ...] = (),
) -> Bundle:
    """Raises Rejected."""
    check_size(len(files), sum(map(len, files.values())))
    for path in files:
        if any(str(above) in files for above in Path(check_path(path)).parents):
            raise Rejected(f"{path} would lie inside a file")
    if MAIN not in files:
        raise Rejected(f"{MAIN} is missing, or is a link")
    return Bundle(format.parse(files[MAIN], folder), files, programs, left_out)


def check_path(path: str) -> str:
    parts = path.split("/")
    is_plain = path.isprintable() and len(path.encode()) <= 250 and "\\" not in path
    if not is_plain or any(re.fullmatch(r"\.{0,2}|\.git", part, re.IGNORECASE) for part in parts):
        raise Rejected(f"{path[:250]!r} is not a plain path inside the skill, such as scripts/a.py")
    return path


def check_size(files: int, size: int) -> None:
    if files > MOST_FILES or size > MOST_BYTES:
        raise Rejected(f"a skill has at most {MOST_FILES:,} files and {MOST_BYTES // 2**20} MB")


def read(folder: Path) -> Bundle:
    """Raises Rejected. No link in the folder is followed."""
    with workspace.refusing(folder.name):
        found = contents(folder)
        plain = {path: status for path, status in found.items() if stat.S_ISREG(status.st_mode)}
        check_size(len(plain), sum(status.st_size for status in plain.values()))
        files = {path: workspace.read(folder, path, MOST_BYTES) for path in plain}
    programs = frozenset(path for path in plain if plain[path].st_mode & stat.S_IXUSR)
    return of(files, folder.name, programs, tuple(path for path in found if path not in plain))


def contents(folder: Path) -> dict[str, os.stat_result]:
    """All but the folders, by path. It stops once there are too many for a skill."""
    found: dict[str, os.stat_result] = {}
    waiting = [""]
    while waiting and len(found) <= MOST_FILES:
        for entry in _entries(folder / (under := waiting.pop())):
            if entry.is_dir(follow_symlinks=False):
                waiting.append(f"{under}{entry.name}/")
            else:
                found[under + entry.name] = entry.stat(follow_symlinks=False)
    return dict(sorted(found.items()))


def folders(root: Path, depth: int = 0) -> Iterator[Path]:
    """The skills below a folder. A link to a folder is given too, for its reader to refuse."""
    for entry in _entries(root):
        if not entry.name.startswith(".") and entry.is_dir():
            path = Path(entry.path)
            is_closed = not os.access(path, os.R_OK | os.X_OK)
            if entry.is_symlink() or is_closed or os.path.lexists(path / MAIN):
                yield path
            elif depth < MOST_DEPTH:
                yield from folders(path, depth + 1)


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as found:
            return sorted((e for e in found if e.name not in LITTER), key=lambda e: e.name)
    except FileNotFoundError:
        return []
