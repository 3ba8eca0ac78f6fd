"""Finding and reading files, in a workspace that a command may have filled with traps."""

import io
import os
import threading
from contextlib import suppress

import pytest
from PIL import Image
from pypdf import PdfReader, PdfWriter
from pypdf.generic import ContentStream, DictionaryObject, NameObject

from tests.test_tools import results
from wakeful.core.errors import Rejected
from wakeful.core.messages import File
from wakeful.plugin import workspace


def pdf(pages, password=None):
    def named(**entries):
        return DictionaryObject({NameObject(f"/{k}"): v for k, v in entries.items()})

    writer = PdfWriter()
    font = named(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for number in range(1, pages + 1):
        page, content = writer.add_blank_page(200, 200), ContentStream(None, writer)
        content.set_data(b"BT /F 12 Tf 20 100 Td (Leaf %d) Tj ET" % number)
        page.replace_contents(content)
        page[NameObject("/Resources")] = named(Font=named(F=font))
    if password is not None:
        writer.encrypt(password, "owner")
    writer.write(out := io.BytesIO())
    return out.getvalue()


def picture(size, format="PNG"):
    Image.new("RGB", size, "red").save(out := io.BytesIO(), format)
    return out.getvalue()


def fill(rig, files):
    for name, content in files.items():
        (file := rig.home.workspace / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)


def reads(*paths, **more):
    return [("read_file", {"path": path, **more}) for path in paths]


async def test_files_are_listed_with_sizes_and_searched(rig):
    await rig.start()
    fill(rig, {"a.md": b"one\nTwo\n\nthree two", "d/e/b.md": b"two\n", "d/c.bin": b"two\0"})
    fill(rig, {".git/x.md": b"two", "long.txt": b"a" * 100_000 + b"!needle"})
    (rig.home.workspace / "up").symlink_to(rig.home.path)
    calls = [
        {"glob": "**/*.md"},
        {"glob": "d"},
        {"regex": "two"},
        {"glob": "d/*.md", "regex": "^two$"},
        {"regex": "listen|(a+)+b$"},
        {"regex": "needle"},
        {"regex": "("},
        {"glob": "up/*"},
        {"glob": "*.txt", "regex": "a?"},
    ]

    md, folder, two, narrow, none, long, broken, out, many = await results(
        rig, *(("search_files", args) for args in calls)
    )

    assert md.text == "a.md (18 bytes)\nd/e/b.md (4 bytes)"
    assert folder.text == "d/c.bin (4 bytes)\nd/e/b.md (4 bytes)"
    assert two.text == "a.md:2: Two\na.md:4: three two\nd/e/b.md:1: two"
    assert (narrow.text, none.text) == ("d/e/b.md:1: two", "Nothing matches.")
    assert long.text.endswith("a!needle") and len(long.text) < 400
    assert broken.is_error and "outside the workspace" in out.text
    assert many.text.endswith("narrow it.]") and len(many.text) <= 20_000


async def test_a_file_is_read_by_lines_or_characters(rig):
    await rig.start()
    fill(rig, {"n": b"a\nb\nc\nd", "wide": "é".encode("utf-16"), "raw": b"\1\0\2"})
    ranges = [reads("n", range=range)[0] for range in ("2-3", "2", "3-", "9-", "0")]

    *lines, beyond, wrong, tail, wide, raw = await results(
        rig, *ranges, *reads("n", offset=4), *reads("wide", "raw")
    )

    assert [read.text.split() for read in lines] == [["b", "c"], ["b"], ["c", "d"]]
    assert "last line is 4" in beyond.text and wrong.is_error and raw.is_error
    assert (tail.text, wide.text) == ("c\nd", "é")


async def test_a_fifo_or_a_huge_file_is_refused_at_once(rig):
    await rig.start()
    os.mkfifo(rig.home.workspace / "fifo")
    with (rig.home.workspace / "huge").open("wb") as file:
        file.truncate(2**30)

    *refused, searched = await results(
        rig,
        *reads("fifo", "huge"),
        ("edit_file", {"path": "fifo", "old": "a", "new": "b"}),
        ("notify", {"text": "Here.", "files": ["fifo"]}),
        ("search_files", {"regex": "a"}),
    )

    assert all("is not a file of at most" in result.text for result in refused)
    assert "huge was not searched" in searched.text


async def test_links_that_stay_inside_work(rig):
    await rig.start()
    fill(rig, {"real/note": b"old"})
    (rig.home.workspace / "alias").symlink_to("real")

    _, read = await results(
        rig, ("write_file", {"path": "alias/note", "content": "new"}), *reads("real/note")
    )

    assert read.text == "new"


@pytest.mark.parametrize("swapped", ["d", "d/note"])
def test_a_link_swapped_in_meanwhile_leads_nowhere(tmp_path, swapped):
    root, outside, stop = tmp_path / "workspace", tmp_path / "outside", threading.Event()
    for folder, text in ((root / "d", "mine"), (outside / "d", "canary")):
        folder.mkdir(parents=True)
        (folder / "note").write_text(text)
    (root / "link").symlink_to(outside / swapped)
    moves = [(swapped, "aside"), ("link", swapped), (swapped, "link"), ("aside", swapped)]

    def swap():
        while not stop.is_set():
            for source, target in moves:
                (root / source).rename(root / target)

    (swapper := threading.Thread(target=swap)).start()
    seen = []
    try:
        for _ in range(3000):
            with suppress(Rejected):
                seen.append(workspace.read_to_send(root, "d/note").content)
    finally:
        stop.set()
        swapper.join()

    assert b"canary" not in seen and len(seen) < 3000


@pytest.mark.parametrize("trap", ["link", "file", "fifo"])
def test_nothing_planted_stops_or_redirects_what_the_daemon_saves(tmp_path, trap):
    (root := tmp_path / "workspace").mkdir()
    (outside := tmp_path / "outside").mkdir()
    plant = {"link": lambda p: p.symlink_to(outside), "file": lambda p: p.touch()}
    for name in ("received", "overflow"):
        plant.get(trap, os.mkfifo)(root / name)

    path = workspace.receive(root, File("a.txt", b"sent"))
    note = workspace.spill(root, "long")

    assert (root / path).read_bytes() == b"sent" and not list(outside.iterdir())
    assert (root / note.split()[-1].rstrip("]")).read_text() == "long"


async def test_an_image_reaches_the_model_in_a_form_that_its_api_takes(rig, model):
    await rig.start()
    fill(rig, {"wide.jpg": picture((9000, 90), "WEBP"), "cut.png": picture((99, 99))[:60]})

    wide, cut = await results(rig, *reads("wide.jpg", "cut.png"))

    [(kind, data)] = model.requests[-1].media
    assert not wide.is_error and "cannot be read" in cut.text
    assert kind == "image/png" and Image.open(io.BytesIO(data)).width == 1568


async def test_a_few_pages_of_a_pdf_are_shown_and_many_are_given_as_text(rig, model):
    await rig.start()
    fill(rig, {"long": pdf(9, password=""), "locked": pdf(1, "secret"), "bad": b"%PDF-1.7 no"})

    _, whole, *refused = await results(
        rig, *reads("long", range="7-8"), *reads("long", "locked", "bad")
    )

    [(kind, data)] = model.requests[-1].media
    shown = PdfReader(io.BytesIO(data))
    assert kind == "application/pdf" and not shown.is_encrypted
    assert [page.extract_text() for page in shown.pages] == ["Leaf 7", "Leaf 8"]
    assert "[Page 9]\nLeaf 9" in whole.text
    assert all("damaged or locked" in result.text for result in refused)


async def test_a_model_that_sees_nothing_gets_a_pdfs_text_and_is_told_of_an_image(rig, model):
    rig.configure(main="context_window = 100000")
    rig.home.config.write_text(rig.home.config.read_text().replace("claude-sonnet-5-6", "blind"))
    await rig.start()
    fill(rig, {"a.pdf": pdf(1), "a.png": picture((9, 9))})

    text, image = await results(rig, *reads("a.pdf", "a.png"))

    assert text.text == "[Page 1]\nLeaf 1" and "cannot be shown images" in image.text
    assert not model.requests[-1].media
