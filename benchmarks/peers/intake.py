"""intake: signed webhooks of 2 KB, each with its own id, from wrk over 64 connections.

wakeful and the floor answer once the event is on disk. wakeful keeps its default of 120 runs an
hour, so the later events wait. Hermes Agent stores nothing before it answers, and starts a run for
each event. That slows it as the runs pile up, so it gets only a short burst.
"""

import asyncio
import hmac
import json
from collections import defaultdict

from benchmarks.peers import model
from benchmarks.peers.programs import SECRET, Floor, Hermes, Wakeful
from benchmarks.peers.report import Row
from benchmarks.peers.setting import ask_database, until

PEERS = ("hermes",)
SECONDS = {Wakeful: 5, Floor: 5, Hermes: 1}
STORED = {Wakeful: "seen WHERE source = 'trigger:events'", Floor: "journal"}
BODY = json.dumps({"text": "x" * 2036})
HEADERS = {
    "Content-Type": "application/json",
    "X-Hub-Signature-256": f"sha256={hmac.digest(SECRET.encode(), BODY.encode(), 'sha256').hex()}",
}
SCRIPT = """
wrk.method, wrk.body, accepted = "POST", [[BODY]], 0
function request()
  wrk.headers["X-GitHub-Delivery"] = string.format("%08x%08x", math.random(2^30), math.random(2^30))
  return wrk.format()
end
function response(status)
  if status == 202 then accepted = accepted + 1 end
end
function setup(thread) only = thread end
function done(summary, latency)
  print(only:get("accepted"), summary.duration / 1e6, latency:percentile(99) / 1e3)
end
""".replace("BODY", BODY)


async def measure(setting):
    rates, waits = defaultdict(list), defaultdict(list)
    for _ in range(setting.repeats):
        # The floor needs no peer, and the target cannot be read without it.
        for kind in [Wakeful, *setting.with_peers(Floor, Hermes)]:
            async with model.serving() as standin, kind.fresh(setting.peers, hooks=True) as server:
                await server.start()
                await _warm_up(server, standin)
                accepted, seconds, p99_ms = await _load(server)
                if kind in STORED:
                    stored = ask_database(server.database, f"SELECT count(*) FROM {STORED[kind]}")
                    assert stored >= accepted > 0, f"{kind.name} stored {stored} of {accepted}"
                rates[kind.name].append(accepted / seconds)
                waits[kind.name].append(p99_ms)
    rows = [
        Row(f"webhooks, beside {short}", "a second", pair, (rival.name,), at_least=target)
        for rival, short, target in ((Floor, "the floor", 1 / 3), (Hermes, "a peer", 10))
        if rival.name in rates
        for pair in [{name: rates[name] for name in (Wakeful.name, rival.name)}]
    ]
    return [*rows, Row("99th percentile of the wait for an answer", "ms", waits)]


async def _warm_up(server, standin):
    """An agent loads much at its first run."""
    headers = {**HEADERS, "X-GitHub-Delivery": "first"}
    async with server.http.post(server.hook_url, data=BODY, headers=headers, raise_for_status=True):
        pass
    if not isinstance(server, Floor):
        await until(lambda: standin.steps, f"{server.name}'s first run")
        await asyncio.sleep(1)


async def _load(server):
    (script := server.home / "post.lua").write_text(SCRIPT)
    wrk = await asyncio.create_subprocess_exec(
        *("wrk", "-t1", "-c64", f"-d{SECONDS[type(server)]}s", "--timeout=10s", "-s", script),
        *(f"--header={name}: {value}" for name, value in HEADERS.items()),
        server.hook_url,
        stdout=asyncio.subprocess.PIPE,
    )
    out, _ = await wrk.communicate()
    assert wrk.returncode == 0, out
    return map(float, out.splitlines()[-1].split())
