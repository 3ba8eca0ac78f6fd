"""Takes skills from a folder or a git repository, running nothing of it and following no link."""

import os
import re
import subprocess
from collections.abc import Callable, Mapping
from functools import partial
from io import BytesIO
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from wakeful.core.errors import Rejected
from wakeful.core.records import record
from wakeful.core.text import shorten
from wakeful.learning.skills import bundle
from wakeful.learning.skills.bundle import Bundle
from wakeful.learning.skills.format import MAIN

GIT_URL = re.compile(r"(https?|ssh|git|file)://\S+|\w[\w.-]*@\w[\w.-]*:\S+")
GIT_S, MOST_BYTES = 300, 200 * 2**20
FILE, PROGRAM = "100644", "100755"
Tree = dict[str, list[str]]  # by path: mode, type, id and size


@record
class Offer:
    origin: str
    bundles: list[Bundle]
    broken: dict[str, str]


def fetch(source: str) -> Offer:
    """It blocks, and raises Rejected."""
    return from_git(source) if GIT_URL.fullmatch(source) else from_folder(Path(source))


def from_folder(root: Path) -> Offer:
    """One skill, or all that lie below the folder."""
    root = (root.parent if root.name == MAIN else root).expanduser().resolve()
    if not root.is_dir():
        raise Rejected(f"{root} is neither a folder nor a git URL")
    folders = [root] if os.path.lexists(root / MAIN) else bundle.folders(root)
    readers = {str(f.relative_to(root.parent)): partial(_unlinked, f) for f in folders}
    return _offer(str(root), readers)


def _unlinked(folder: Path) -> Bundle:
    if folder.is_symlink():
        raise Rejected("it is a link; add the folder that it leads to")
    return bundle.read(folder)


def from_git(url: str) -> Offer:
    """With no checkout, since that runs the filters that a repository names."""
    shown = re.sub(r"(?<=://)[^/]*@", "", url)  # it may hold a token
    with TemporaryDirectory() as clone:
        _git(clone, "clone", "--bare", "--quiet", "--depth=1", "--template=", "--", url, ".")
        commit = _git(clone, "rev-parse", "--short=12", "HEAD").decode().strip()
        lines = _git(clone, "ls-tree", "-rlz", "HEAD").decode(errors="replace").split("\0")[:-1]
        tree = {path: head.split() for head, _, path in (line.partition("\t") for line in lines)}
        tree = {p: e for p, e in tree.items() if not set(p.split("/")) & set(bundle.LITTER)}
        tops = {path.removesuffix(MAIN) for path in tree if PurePosixPath(path).name == MAIN}
        name = re.split("[/:]", shown.rstrip("/"))[-1].removesuffix(".git")
        readers = {
            top.rstrip("/") or name: partial(_from_tree, clone, tree, top, name)
            for top in sorted(tops)
            if not any(top != other and top.startswith(other) for other in tops)
        }
        return _offer(f"{shown} at {commit}", readers)


def _from_tree(clone: str, tree: Tree, top: str, name: str) -> Bundle:
    own = {path.removeprefix(top): entry for path, entry in tree.items() if path.startswith(top)}
    plain = {path: entry for path, entry in own.items() if entry[0] in (FILE, PROGRAM)}
    bundle.check_size(len(plain), sum(int(entry[3]) for entry in plain.values()))
    ids = "".join(f"{entry[2]}\n" for entry in plain.values())
    blobs, files = BytesIO(_git(clone, "cat-file", "--batch", stdin=ids)), {}
    for path, entry in plain.items():
        _, files[path], _ = blobs.readline(), blobs.read(int(entry[3])), blobs.readline()
    programs = frozenset(path for path in plain if plain[path][0] == PROGRAM)
    left_out = tuple(path for path in own if path not in plain)
    return bundle.of(files, PurePosixPath(top).name or name, programs, left_out)


def _offer(origin: str, readers: Mapping[str, Callable[[], Bundle]]) -> Offer:
    if not readers:
        raise Rejected(f"there is no {MAIN} in {origin}")
    bundles: dict[str, Bundle] = {}
    broken, room = {}, MOST_BYTES
    for place, read in readers.items():
        try:
            if bundles.setdefault((one := read()).text.name, one) is not one:
                raise Rejected("another skill there has the same name")
            room -= sum(map(len, one.files.values()))
        except Rejected as error:
            broken[place] = str(error)
        if room < 0:
            raise Rejected(f"the skills in {origin} take over {MOST_BYTES // 2**20} MB")
    return Offer(origin, [*bundles.values()], broken)


def _git(folder: str, *args: str, stdin: str = "") -> bytes:
    env = {k: v for k, v in os.environ.items() if k not in ("GIT_DIR", "GIT_WORK_TREE")}
    env["GIT_ALLOW_PROTOCOL"] = "https:http:ssh:git:file"
    argv = ["git", "-c", f"core.hooksPath={os.devnull}"]
    if args[0] != "clone":
        argv.append("--git-dir=.")
    try:
        ended = subprocess.run(
            [*argv, *args],
            cwd=folder,
            env=env,
            input=stdin.encode(),
            capture_output=True,
            timeout=GIT_S,
        )
    except FileNotFoundError as error:
        raise Rejected("git is not installed; install it, or add a folder") from error
    except subprocess.TimeoutExpired as error:
        raise Rejected(f"git {args[0]} took over {GIT_S} s") from error
    if ended.returncode:
        said = shorten(ended.stderr.decode(errors="replace").strip(), 500)
        raise Rejected(f"git {args[0]} failed: {said}")
    return ended.stdout
