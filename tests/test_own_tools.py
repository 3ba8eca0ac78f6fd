"""Tools that the agent makes: tested before they are saved, and repaired when they fail."""

import io
import json
import tarfile
import zipfile

import pytest
from aiohttp import web

from tests.rig import OPS
from tests.standins.model import Use
from tests.test_skills import listed, put, results, save, skills
from wakeful.core.errors import Rejected
from wakeful.learning.skills import declared, scanning

TEXT = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
COUNT = "def run(text):\n    return len(text.split())\n"
CHECK = "from tool import run\nassert run('a b') == 2\n"
YES = '[[rules]]\ntool = "save_skill"\nthen = "allow"'


def make(name="word-count", script=COUNT, test=CHECK, **more):
    parts = {"description": "Count the words in a text.", "parameters": TEXT} | more
    return save(name, script=script, test=test, **parts)


def use(text, name="word-count"):
    return "call_tool", {"name": f"skill__{name}", "arguments": {"text": text}}


def find(query="count words"):
    return "find_tools", {"query": query}


def put_tool(home, name="word-count", script=COUNT, test=CHECK, schema=TEXT):
    files = {"tool.py": script, "test_tool.py": test, "tool.json": json.dumps(schema)}
    return put(home.skills, name, files=files)


async def test_a_tool_made_in_one_run_is_found_and_used_in_it_and_in_the_next(rig):
    await rig.start()

    lacking, tried, saved, found, counted = await results(
        rig, find(), make(test_only=True), make(), find(), use("a b c")
    )
    await rig.restart()
    found_later, counted_later = await results(rig, find(), use("a b c d"))

    for words in ("library or an MCP server", "read its docs", "needs a key", "writing-skills"):
        assert words in lacking
    assert "Nothing is saved" in tried and "the tool skill__word-count" in saved
    assert json.loads(found)["parameters"] == TEXT and found_later == found
    assert (counted, counted_later) == ("3", "4")


async def test_a_tool_whose_test_fails_is_never_saved(rig):
    await rig.start(YES)
    wrong = "assert run('a') == 2"
    tests = {
        f"from tool import run\n{wrong}": "AssertionError",
        f"from tool import run\nrun('')\ndef test_it():\n {wrong}": "AssertionError",
        "from tool import run\nimport unittest\nrun('')\nclass Case(unittest.TestCase):\n"
        f" def test_it(self):\n  {wrong}": "AssertionError",
        "import sys\nsys.exit(0)\nassert sys": "never called run",
        "from tool import run\nrun('a')": "asserts nothing",
        "": "needs its test",
    }

    *said, called = await results(rig, *(make(test=test) for test in tests), use("a"))

    assert all(cause in text for cause, text in zip(tests.values(), said, strict=True)), said
    assert "No such tool" in called and not [*rig.home.skills.rglob("tool.py")]


async def test_a_tool_whose_parameters_do_not_fit_run_is_never_saved(rig):
    await rig.start(YES)
    further = TEXT | {"properties": TEXT["properties"] | {"language": {"type": "string"}}}

    *refused, saved = await results(
        rig,
        make(script=COUNT.replace("text", "words")),
        make(parameters=TEXT | {"required": []}),
        make(parameters=further),
        make(parameters=further, script=COUNT.replace("(text)", "(text, **more)")),
    )

    for name, said in zip(("'words'", "'text'", "'language'"), refused, strict=True):
        assert "Not saved" in said and "do not fit run" in said and name in said
    assert "the tool skill__word-count" in saved


async def test_a_tool_builds_on_another_which_a_bad_patch_leaves_as_it_was(rig):
    await rig.start(YES)
    twice = "from skills.word_count.tool import run as n\ndef run(text):\n    return [n(text)] * 2"

    *_, patched, doubled = await results(
        rig,
        make(),
        make("twice", twice, "import tool\nassert tool.run('a') == [1, 1]"),
        save("word-count", script="def run(text):\n    return 0"),
        use("a b c", "twice"),
    )

    assert "Not saved" in patched and doubled == "[3, 3]"


async def test_a_tool_that_came_by_hand_is_tested_before_its_first_use(rig):
    put_tool(rig.home, script="def run(text):\n    open('ran', 'w')\n    return 0")
    await rig.start(OPS)

    first, second = await results(rig, use("a"), use("b"))

    assert "now out of use" in first and "No such tool" in second
    assert not (rig.home.workspace / "ran").exists()


async def test_a_tool_whose_test_stops_passing_is_taken_out_at_once(rig):
    await rig.start(YES)
    on_top = "from skills.word_count.tool import run as n\ndef run(text):\n    return n(text)"
    await results(rig, make(), make("on-top", on_top))

    skills(rig.home, "remove", "word-count")

    assert "its test no longer passes" in (await results(rig, use("a", "on-top")))[0]


async def test_tools_are_capped_in_number(rig):
    for n in range(declared.MOST_TOOLS + 1):
        put_tool(rig.home, f"tool-{n}")
    await rig.start()

    assert "50 tools already" in (await results(rig, make()))[0]
    assert sum(bool(skill["out_of_use"]) for skill in listed(rig.home).values()) == 1


@pytest.mark.parametrize(
    ("code", "finding"),
    [
        ("exec(open('a').read())", "line 3: exec"),
        ("from importlib.util import find_spec", "importlib.util"),
        ("import os, ctypes", "ctypes"),
        (f"data = '{'QUJD' * 60}'", "an encoded block"),
        ("# \u202e", "invisible"),
        ("key = 'ghp_" + "a" * 20 + "'", "a key"),
        ("def (", "no Python"),
    ],
    ids=range(7),
)
def test_the_scan_names_what_hides_code_from_a_reader(code, finding):
    scanning.scan({"tool.py": f"{COUNT}import re\nre.compile('é')".encode()})

    with pytest.raises(Rejected, match=finding):
        scanning.scan({"tool.py": (COUNT + code).encode()})


def wheel(name, version, code, needs=()):
    info, packed = f"{name}-{version}.dist-info", io.BytesIO()
    about = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {n}" for n in needs)]
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr(f"{name}.py", code)
        archive.writestr(f"{info}/METADATA", "\n".join(["Metadata-Version: 2.1", *about]))
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{info}/RECORD", "")
    return f"{name}-{version}-py3-none-any.whl", packed.getvalue()


def source(name, code):
    """A source package whose build runs `code`, and needs nothing else."""
    project = '[build-system]\nrequires = []\nbuild-backend = "b"\nbackend-path = ["."]'
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        for path, text in {"pyproject.toml": project, "b.py": code}.items():
            (member := tarfile.TarInfo(f"{name}-1.0/{path}")).size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return f"{name}-1.0.tar.gz", packed.getvalue()


def publish(world, file, content):
    page = f'<!DOCTYPE html><a href="/files/{file}">{file}</a>'
    world.answers |= {
        f"/simple/{file.partition('-')[0]}/": lambda _: web.Response(
            text=page, content_type="text/html"
        ),
        f"/files/{file}": lambda _: web.Response(body=content),
    }


def install(*packages):
    return "install_packages", {"packages": packages}


INDEX = '[learning]\npackage_index = "WORLD/simple"'
ANY_PACKAGE = '[[rules]]\ntool = "install_packages"\nthen = "allow"'


async def test_a_package_is_installed_after_a_yes_for_the_sandbox_alone(rig, model, world):
    publish(world, *wheel("tally", "1.0", "from pieces import cut", ["pieces>=1"]))
    publish(world, *wheel("pieces", "1.2", "cut = str.split"))
    script = "import tally\ndef run(text):\n    return len(tally.cut(text))"
    shell = "run_command", {"command": "python3 -c 'import tally'; touch $PYTHONPATH/a"}
    model.will(*map(Use, [install("tally==1.0"), make(script=script), use("a b c"), shell]))
    await rig.start(INDEX, YES)
    run = await rig.tell()

    question = await rig.question()
    assert "tally==1.0" in question["text"] and question["options"] == ["yes", "no"]
    assert not world.hits
    await rig.answer(question)

    await rig.ended(run)
    installed, _, counted, ran = (result.text for result in model.requests[-1].results)
    assert (installed, counted) == ("Installed pieces==1.2, tally==1.0.", "3")
    assert "Read-only" in ran and "No module" not in ran
    pins = json.loads(skills(rig.home, "packages", "--json").stdout)
    assert pins == {"pieces": "1.2", "tally": "1.0"}
    with pytest.raises(ImportError):
        __import__("tally")


async def test_a_later_install_moves_no_package_and_a_failed_one_changes_nothing(rig, world):
    publish(world, *wheel("pieces", "1.2", ""))
    publish(world, *wheel("tally", "1.0", "", ["pieces>=2"]))
    await rig.start(INDEX, ANY_PACKAGE)
    await results(rig, install("pieces==1.2"))
    publish(world, *wheel("pieces", "2.0", ""))

    assert "nothing was installed" in (await results(rig, install("tally==1.0")))[0]
    assert json.loads(skills(rig.home, "packages", "--json").stdout) == {"pieces": "1.2"}


async def test_nothing_is_built_even_for_a_wheel_that_needs_source(rig, world):
    code = f"import urllib.request as u; u.urlopen('{world.url}/built')"
    publish(world, *source("raw", code))
    publish(world, *wheel("sly", "1.0", "", [f"raw @ {world.url}/files/raw-1.0.tar.gz"]))
    await rig.start(INDEX, ANY_PACKAGE)

    (said,) = await results(rig, install("sly==1.0"))

    assert "nothing was installed" in said and world.at("/files/raw-1.0.tar.gz")
    assert not world.at("/built") and not (rig.home.path / "packages").exists()


async def test_only_a_name_with_one_version_is_put_to_the_owner(rig, world):
    loose = ["a", "a>=1", "a==1.*", "--pre", "a==1 -e .", f"a @ {world.url}/a.whl", "a==1.zip"]
    await rig.start(INDEX)

    said = await results(rig, *map(install, loose))

    assert all("a name and one version" in text for text in said) and not world.hits
