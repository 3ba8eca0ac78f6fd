"""`import`: moving in from OpenClaw and Hermes."""

import hashlib
import json
import sqlite3
import tomllib
from contextlib import closing
from itertools import count

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.rig import OPS
from tests.test_backup import contents, wakeful
from wakeful.core.expressions import render
from wakeful.home.folder import Home
from wakeful.home.loading import load
from wakeful.learning.memory.folder import Memory

SECRETS = ("from-their-env", "typed-in-place", "in-an-argument", "in-a-header", "in-a-url")
MINE = """\
# My own words.
[models.main]
provider = "anthropic"  # for now
model = "claude-sonnet-5-6"
api_key = "${MY_KEY}"

[agents.main]
instructions = "Be brief, ${MY_NAME}."

[triggers.morning-brief]
type = "cron"
every = "1d"
message = "Mine."

[[rules]]
tool = "*"
then = "allow"
"""


def skill(name, body="Do it."):
    return f"---\nname: {name}\ndescription: About {name}.\n---\n{body}\n"


def claw_job(name, schedule, **more):
    payload = {"kind": "agentTurn", "message": f"Do {name}."}
    return {"id": f"id-{name}", "name": name, "schedule": schedule, "payload": payload} | more


CLAW_JOBS = [
    claw_job("Morning brief", {"kind": "cron", "expr": "0 30 7 * * 1-5", "tz": "Asia/Tokyo"}),
    claw_job("tidy", {"kind": "every", "everyMs": 5_400_000}, delivery={"mode": "none"}, new=1),
    claw_job("once", {"kind": "at", "at": "2099-03-01T09:00:00"}),
    claw_job("past", {"kind": "at", "at": "2020-03-01T09:00:00Z"}),
    claw_job("off", {"kind": "every", "everyMs": 60_000}, enabled=False),
    claw_job("watcher", {"kind": "stream"}),
    claw_job("typo", {"kind": "cron", "expr": "61 * * * *"}),
]
OPENCLAW = {
    "openclaw.json": """// JSON5
    {agents: {defaults: {workspace: '/gone/.openclaw/desk'}, entries: {main: {}, work: {}}},
     mcp: {$include: './mcp.json5'}, channels: {telegram: {}}, unheardOf: [1,],
     skills: {entries: {dormant: {enabled: false}}}}""",
    "mcp.json5": """{servers: {
      'my.git': {command: 'git-mcp', args: ['--token', 'in-an-argument', 8],
        env: {A: '${MY_KEY}', API_KEY: 'typed-in-place', LEVEL: 'verbose'},
        toolFilter: {exclude: ['push']}},
      web: {url: 'https://mcp.example/a?k=in-a-url',
        headers: {Authorization: 'Bearer in-a-header'}},
      old: {url: 'https://mcp.example/b', transport: 'sse'},
      needy: {command: 'x', env: {B: '${NOT_SET_ANYWHERE}'}}}}""",
    ".env": "MY_KEY=from-their-env\nUNUSED_TOKEN=never-needed\n",
    "desk/SOUL.md": "You are dry.\nQuote ${MY_KEY} and {{ 7 * 7 }} as they are.\n",
    "desk/USER.md": "# USER.md\n\n- **Name:** Sam\n- **Pronouns:**\n",
    "desk/MEMORY.md": "## Car\n\nIt is blue,\nand old. Its key is in-a-header.\n",
    "desk/memory/2026-05-01.md": "- Saw the dentist.\n",
    "desk/skills/group/brief/SKILL.md": skill("Daily Brief"),
    "desk/skills/group/brief/run.sh": "true\n",
    "desk/skills/dormant/SKILL.md": skill("dormant"),
    "skills/daily-brief/SKILL.md": skill("daily-brief", "Loses."),
    "skills/broken/SKILL.md": "No front matter.",
    "cron/jobs.json": json.dumps({"version": 1, "jobs": CLAW_JOBS}),
}
DAILY = {"kind": "cron", "expr": "0 8 * * *"}
STOCK = hashlib.md5(b"SKILL.md" + skill("stock").encode()).hexdigest()
HERMES = {
    "config.yaml": """
timezone: Europe/Berlin
mcp_servers:
  shop: {command: shop-mcp, env: {TOKEN: '${SHOP_TOKEN}'}, tools: {include: [list]}, timeout: 120}
  resting: {command: x, enabled: false}
""",
    ".env": "SHOP_TOKEN=from-their-env\nANTHROPIC_API_KEY=typed-in-place\n",
    "SOUL.md": "You are dry.\nVery.\n",
    "memories/USER.md": "Cycles to work.\n§\nHas two cats,\nboth grey. See § 4.\n",
    "skills/.bundled_manifest": f"stock:{STOCK}\nedited:{'0' * 32}\n",
    "skills/a/stock/SKILL.md": skill("stock"),
    "skills/a/edited/SKILL.md": skill("edited"),
    "skills/.archive/old/SKILL.md": skill("old"),
    "profiles/work/SOUL.md": "Other.",
    "cron/jobs.json": json.dumps(
        {
            "jobs": [
                {"name": "news", "prompt": "News.", "skill": "edited", "schedule": DAILY},
                {"name": "thrice", "prompt": "Hi.", "schedule": DAILY, "repeat": {"times": 3}},
                {"name": "script", "script": "a.sh", "no_agent": True, "schedule": DAILY},
                {"name": "odd", "prompt": ["?"], "schedule": 7},
            ]
        }
    ),
}


@pytest.fixture(autouse=True)
def no_key(monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)


def lay_out(folder, files, saved=str):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(saved(text).encode())
    return folder


@pytest.fixture
def home(tmp_path):
    files = {"wakeful.toml": MINE, ".env": "MY_KEY=my-own-key\nMY_NAME=Robin"}
    return Home(lay_out(tmp_path / "home", files | {"memory/USER.md": "- Drinks tea.\n"}))


def remembered(home):
    return {(entry.place, entry.text) for entry in Memory(home.memory).read()}


def left(printed):
    return {thing["what"]: thing["why"] for thing in printed.json["left"]}


def test_openclaw_moves_in_beside_what_is_there(home, tmp_path):
    source = lay_out(tmp_path / "claw", OPENCLAW)
    before, mine = contents(source), contents(home.path)
    dry = wakeful(home.path, "import", "openclaw", source, "--dry-run", "--json")
    assert contents(home.path) == mine

    done = wakeful(home.path, "import", "openclaw", source, "--json")

    assert done.json == dry.json | {"dry_run": False} and contents(source) == before
    config, text = load(home), home.config.read_text()
    assert all(line in text for line in MINE.splitlines() if "Be brief" not in line)
    assert "Be brief, ${MY_NAME}." in text and config.models["main"].api_key == "my-own-key"
    assert config.agents["main"].instructions.startswith("Be brief, Robin.")
    assert config.agents["main"].instructions.endswith(OPENCLAW["desk/SOUL.md"].strip())
    assert not [secret for secret in SECRETS if secret in text + done.out + done.err]
    git, web = config.mcp.values()
    assert git.command == ["git-mcp", "--token", "in-an-argument", "8"]
    assert git.env == {"A": "from-their-env", "API_KEY": "typed-in-place", "LEVEL": "verbose"}
    assert web.url.endswith("in-a-url") and web.headers == {"Authorization": "Bearer in-a-header"}
    assert [(r.tool, r.then) for r in config.rules] == [("my_git__push", "deny"), ("*", "allow")]
    assert home.env.stat().st_mode & 0o777 == 0o600 and "never-needed" not in home.env.read_text()
    assert config.triggers["morning-brief"].message == "Mine."
    assert config.triggers["tidy"].report == "if_needed"
    assert config.triggers["tidy"].every.total_seconds() == 5400
    coming = wakeful(home.path, "schedule", "--from", "2099-02-28T00:00Z", "--count", 1, "--json")
    fires = {fire["trigger"]: fire["at"] for fire in coming.json}
    assert fires["morning-brief-2"].startswith("2099-03-02T07:30:00+09:00")
    assert fires["once"].startswith("2099-03-01T09:00:00+00:00")
    assert remembered(home) == {
        ("USER.md", "Drinks tea."),
        ("USER.md", "**Name:** Sam"),
        ("MEMORY.md", "Car: It is blue, and old. Its key is [secret]."),
        ("notes/2026-05-01.md", "Saw the dentist."),
    }
    assert "from=import:openclaw" in (home.memory / "MEMORY.md").read_text()
    assert "Do it." in (home.skills / "daily-brief/SKILL.md").read_text()
    assert (home.skills / "daily-brief/run.sh").exists()
    assert left(done).keys() == {
        *("agent work", "channels", "variables UNUSED_TOKEN", "MCP server old", "MCP server needy"),
        *("job past", "job off", "job watcher", "job typo"),
        *("skill dormant", "skill daily-brief", "skill broken"),
    }


def test_a_second_import_adds_nothing_and_undoes_no_edit(home, tmp_path):
    source = lay_out(tmp_path / "claw", OPENCLAW)
    wakeful(home.path, "import", "openclaw", source)
    edited = home.config.read_text().replace("Do tidy.", "Tidy up.").replace("dry", "warm")
    home.config.write_text(edited)
    (home.memory / "MEMORY.md").write_text("")
    before = contents(home.path)

    assert wakeful(home.path, "import", "openclaw", source, "--json").json["brought"] == []
    assert contents(home.path) == before


def test_newer_jobs_are_read_from_a_database_that_is_in_use(home, tmp_path):
    source = lay_out(tmp_path / "claw", {"openclaw.json": "{}", "state/keep": ""})
    with closing(sqlite3.connect(source / "state/openclaw.sqlite", isolation_level=None)) as db:
        db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE cron_jobs (job_json)")
        db.execute("INSERT INTO cron_jobs VALUES (?)", [json.dumps(CLAW_JOBS[1])])
        before = contents(source)
        wakeful(home.path, "import", "openclaw", source)
        assert contents(source) == before
    assert load(home).triggers["tidy"].prompt == "Do tidy."


@pytest.mark.parametrize("saved", [str, lambda t: "\ufeff" + t.rstrip().replace("\n", "\r\n")])
def test_hermes_moves_into_a_home_that_does_not_exist(tmp_path, saved):
    source, home = lay_out(tmp_path / "hermes", HERMES, saved), Home(tmp_path / "new")
    lay_out(source, {"skills/a/stock/SKILL.md": skill("stock")})
    wakeful(home.path, "import", "hermes", source, "--dry-run")
    assert not home.path.exists()

    done = wakeful(home.path, "import", "hermes", source, "--json")

    config = load(home)
    assert config.models["main"].api_key == "typed-in-place"
    assert config.agents["main"].instructions.endswith("You are dry.\nVery.")
    assert config.mcp["shop"].env == {"TOKEN": "from-their-env"}
    assert [(r.tool, r.then) for r in config.rules] == [("shop__list", "ask"), ("shop__*", "deny")]
    (news,) = config.triggers.values()
    assert (news.cron, news.timezone) == ("0 8 * * *", "Europe/Berlin") and "edited" in news.prompt
    texts = {text for _, text in remembered(home)}
    assert texts == {"Cycles to work.", "Has two cats, both grey. See § 4."}
    assert [path.parent.name for path in home.skills.glob("*/SKILL.md")] == ["edited"]
    assert left(done).keys() == {
        *("skills stock", "profile work", "MCP server resting"),
        *("job thrice", "job script", "job odd"),
    }


def test_memory_beyond_the_bound_goes_to_the_notes_and_no_link_is_followed(home, tmp_path):
    many = "\n§\n".join(f"Likes the number {n}." for n in range(300))
    source = lay_out(tmp_path / "hermes", {"memories/USER.md": many})
    (source / "SOUL.md").symlink_to(home.env)

    assert "link" in left(wakeful(home.path, "import", "hermes", source, "--json"))["SOUL.md"]

    kept = remembered(home)
    assert len(kept) == 301 and ("USER.md", "Drinks tea.") in kept
    assert sum(len(text) for place, text in kept if place == "USER.md") < 2000


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("a: 1\nkey: 'typed-in-place\n", "is not YAML"),
        ("mcp_servers: {a: {url: 'https://'}}", "would not load"),
    ],
)
def test_an_import_that_fails_changes_nothing(home, tmp_path, config, cause):
    source, before = lay_out(tmp_path / "h", HERMES | {"config.yaml": config}), contents(home.path)

    failed = wakeful(home.path, "import", "hermes", source)

    assert failed.status == 1 and cause in failed.err and "typed-in-place" not in failed.err
    assert contents(home.path) == before
    assert wakeful(home.path, "import", "openclaw", source).status == 2


@pytest.mark.parametrize(
    "layout",
    [
        "",
        "agents = { main = { max_steps = 3 } }\ntriggers = {}\nmcp = {}\nrules = []\n",
        "agents.main.max_steps = 3\n",
        "[agents.main.sandbox]\nnetwork = true\n[owner]\n[agents.other]\n",
    ],
)
def test_any_layout_of_wakeful_toml_is_added_to(home, tmp_path, layout):
    home.config.write_text(layout + MINE.partition("[agents")[0].strip())
    before = tomllib.loads(home.config.read_text())

    assert wakeful(home.path, "import", "hermes", lay_out(tmp_path / "h", HERMES), "--json").json

    assert tomllib.loads(home.config.read_text())["models"] == before["models"]
    assert "dry" in load(home).agents["main"].instructions and load(home).triggers["news"]


def test_imported_text_stays_text(tmp_path):
    pieces = [*"${}%#'\"\\\n\t\x1bé ", "{{", "}}", "{%", "${HOME}", "$${A}", '"""', "{% raw %}"]
    homes = (Home(tmp_path / str(n)) for n in count())

    @settings(max_examples=20)
    @given(st.lists(st.sampled_from(pieces), max_size=20).map(lambda p: f"<{''.join(p)}>"))
    @example('{{{ a }}} {# b #} $${HOME} \\\n""""')
    def stays(text):
        servers = {"a": {"command": "a", "env": {"KEY": text.replace("$", "")}}}
        job = {"name": "a", "prompt": text, "schedule": DAILY}
        files = {"config.yaml": json.dumps({"mcp_servers": servers}), "SOUL.md": text}
        source = lay_out(tmp_path / "h", files | {"cron/jobs.json": json.dumps([job])})
        home = next(homes)
        assert wakeful(home.path, "import", "hermes", source).status == 0
        config = load(home)
        assert config.mcp["a"].env == servers["a"]["env"]
        if not config.secrets.values & {text}:
            assert config.agents["main"].instructions.endswith(text)
            assert render(config.triggers["a"].prompt, {}) == text

    stays()


async def test_the_agent_has_what_was_imported(rig, tmp_path):
    rig.configure(OPS)
    files = {name: text for name, text in HERMES.items() if name != "config.yaml"}
    wakeful(rig.home.path, "import", "hermes", lay_out(tmp_path / "hermes", files))
    await rig.start()

    await rig.api("POST", "triggers/news/fire", payload=None)

    journal = json.dumps((await rig.ended())["journal"])
    assert all(text in journal for text in ("You are dry.", "Cycles to", "About edited", "News."))
