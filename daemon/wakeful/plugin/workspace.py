"""The agent's folder. No path, and no link on it, leads out.

A command may swap any part of a path at any moment. So a path is first freed of its links, and
then opened one folder at a time, refusing any link that has appeared since.
"""

import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from hashlib import sha256
from pathlib import Path

from wakeful.core.errors import Rejected, Unavailable
from wakeful.core.messages import File
from wakeful.core.text import digest, new_id

MOST_SENT_BYTES = 20 * 2**20
FOLDER = os.O_RDONLY | os.O_DIRECTORY
Parts = Sequence[str]
SHORTENED = "[Shortened from"


def inside(workspace: Path, path: str) -> Path:
    """Where a path leads just now. To use the file, call `read` or `save`."""
    root = workspace.resolve()
    try:
        found = (root / path).resolve()
    except (ValueError, RuntimeError, OSError) as error:
        raise Rejected(f"{path!r} is not a usable path") from error
    if not found.is_relative_to(root):
        raise Rejected(f"{path} is outside the workspace; use a relative path inside it")
    return found


def _parts(workspace: Path, path: str) -> Parts:
    return inside(workspace, path).relative_to(workspace.resolve()).parts or (".",)


@contextmanager
def _folder(
    workspace: Path, parts: Parts, make: bool = False, by_force: bool = False
) -> Iterator[int]:
    folder = os.open(workspace, FOLDER)
    try:
        for name in parts:
            if by_force:
                _clear(folder, name, for_folder=True)
            if make:
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=folder)
                    os.fsync(folder)
            above, folder = folder, os.open(name, FOLDER | os.O_NOFOLLOW, dir_fd=folder)
            os.close(above)
        yield folder
    finally:
        os.close(folder)


def _clear(folder: int, name: str, for_folder: bool) -> None:
    """Move aside what is in the way, so that no command can stop files from arriving."""
    with suppress(FileNotFoundError):
        mode = os.lstat(name, dir_fd=folder).st_mode
        is_open_folder = stat.S_ISDIR(mode) and mode & stat.S_IRWXU == stat.S_IRWXU
        if not (is_open_folder if for_folder else stat.S_ISREG(mode)):
            os.rename(name, f"in-the-way-{new_id(8)}", src_dir_fd=folder, dst_dir_fd=folder)


def status(workspace: Path, path: str) -> os.stat_result:
    *above, name = _parts(workspace, path)
    with _folder(workspace, above) as folder:
        return os.lstat(name, dir_fd=folder)


def entries(workspace: Path, path: str) -> Iterator[tuple[str, os.stat_result]]:
    """What is in a folder, in no order. A link is given as a link."""
    with _folder(workspace, _parts(workspace, path)) as folder, os.scandir(folder) as found:
        for entry in found:
            with suppress(FileNotFoundError):
                yield entry.name, entry.stat(follow_symlinks=False)


def read(workspace: Path, path: str, most_bytes: int) -> bytes:
    *above, name = _parts(workspace, path)
    with _folder(workspace, above) as folder:
        # Without O_NONBLOCK, opening a FIFO would wait for a writer.
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
        descriptor = os.open(name, flags, dir_fd=folder)
    try:
        size = _size(path, os.fstat(descriptor), most_bytes)
        with os.fdopen(descriptor, "rb", closefd=False) as file:
            return file.read(size)  # and no more, though it may be growing
    finally:
        os.close(descriptor)


def _size(path: str, found: os.stat_result, most_bytes: int) -> int:
    if not stat.S_ISREG(found.st_mode) or found.st_size > most_bytes:
        raise Rejected(f"{path} is not a file of at most {most_bytes // 2**20} MB")
    return found.st_size


def save(workspace: Path, path: str, content: bytes) -> None:
    """Wholly or not at all, and on the disk before this returns."""
    *above, name = _parts(workspace, path)
    if name == ".":
        raise Rejected(f"{path} is a folder")
    with _folder(workspace, above, make=True) as folder:
        _replace(folder, name, content)


def _keep(workspace: Path, path: str, content: bytes) -> None:
    """Save under a name of the daemon's own, which no link may redirect."""
    *above, name = path.split("/")
    with _folder(workspace, above, make=True, by_force=True) as folder:
        _clear(folder, name, for_folder=False)
        _replace(folder, name, content)


def _replace(folder: int, name: str, content: bytes) -> None:
    draft = f".draft-{new_id(8)}"
    try:
        with open(draft, "xb", opener=partial(os.open, mode=0o666, dir_fd=folder)) as file:
            file.write(content)
            file.flush()
            with suppress(FileNotFoundError):
                if stat.S_ISREG(mode := os.lstat(name, dir_fd=folder).st_mode):
                    os.fchmod(file.fileno(), mode & 0o777)
            os.fsync(file.fileno())
        os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft, dir_fd=folder)
    os.fsync(folder)


def spill(workspace: Path, text: str) -> str:
    """Keep a text that is too long for the model, and tell the model where."""
    # Named by content, so that the same result reads the same, and a loop is seen as one.
    name = f"overflow/{digest(text)}.txt"
    try:
        _keep(workspace, name, text.encode())
    except OSError as error:
        return f"{SHORTENED} {len(text):,} characters. The rest could not be saved: {error}]"
    return f"{SHORTENED} {len(text):,} characters. The whole is in the file {name}]"


def path_for(file: File) -> str:
    """Where a file from outside is kept. Its sender chose the name, so little of it is used."""
    name = re.sub(r"[^\w.-]+", "_", file.name.replace("\\", "/").rpartition("/")[2])[-60:]
    return f"received/{sha256(file.content).hexdigest()[:10]}/{name.lstrip('.-') or 'file'}"


def receive(workspace: Path, file: File) -> str:
    try:
        _keep(workspace, path := path_for(file), file.content)
    except OSError as error:
        raise Unavailable(f"cannot save a file in the workspace: {error.strerror}") from error
    return path


@contextmanager
def refusing(path: str) -> Iterator[None]:
    """What the system will not do with a path is the fault of whoever named it."""
    try:
        yield
    except OSError as error:
        raise Rejected(f"{path}: {error.strerror}") from error


def to_send(workspace: Path, path: str) -> None:
    """Raises Rejected unless the file could be sent just now."""
    with refusing(path):
        _size(path, status(workspace, path), MOST_SENT_BYTES)


def read_to_send(workspace: Path, path: str) -> File:
    with refusing(path):
        return File(Path(path).name, read(workspace, path, MOST_SENT_BYTES))


def version(workspace: Path, path: str) -> object:
    """Something that changes whenever the file does."""
    try:
        found = status(workspace, path)
    except (OSError, Rejected):
        return None
    return found.st_ino, found.st_size, found.st_ctime_ns
