"""Writes the home's own files, so that a crash leaves the old one or the new one."""

import os
from pathlib import Path


def write_whole(path: Path, data: bytes) -> None:
    put_in_place(staged(path, data), path)
    sync_folder(path.resolve().parent)


def staged(path: Path, data: bytes) -> Path:
    """The new content, on disk beside the file. If that is a link, it stays one."""
    real = path.resolve()
    real.parent.mkdir(0o700, parents=True, exist_ok=True)
    new = real.with_name(f".{real.name}.new")
    with os.fdopen(os.open(new, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    return new


def put_in_place(new: Path, path: Path) -> None:
    new.replace(path.resolve())


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def version(path: Path) -> str:
    """It differs once the file has been written, and is empty if there is none."""
    try:
        found = path.stat()
    except FileNotFoundError:
        return ""
    return f"{found.st_ino}-{found.st_size}-{found.st_mtime_ns}"
