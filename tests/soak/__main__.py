"""`python -m tests.soak` runs a soak, prints its counts, and exits with 1 if a promise broke."""

import asyncio
import json
import shutil
import sys
import tempfile
from pathlib import Path

import click

from tests.soak import checker
from tests.soak.breaks import BREAKS
from tests.soak.phones import CHANNELS
from tests.soak.story import Soak


@click.command()
@click.option("--seed", default=1, show_default=True)
@click.option("--events", default=10_000, show_default=True, type=click.IntRange(40))
@click.option("--kills", default=200, show_default=True, type=click.IntRange(0))
@click.option("--patience", default=120, show_default=True, help="Seconds without progress.")
@click.option("--without", multiple=True, type=click.Choice(CHANNELS), help="Leave a channel out.")
@click.option("--break", "broken", type=click.Choice([*BREAKS]), help="Break the build first.")
@click.option("--json", "as_json", is_flag=True)
def main(seed, events, kills, patience, without, broken, as_json):
    folder = Path(tempfile.mkdtemp(prefix="soak-"))
    channels = [name for name in CHANNELS if name not in without]
    record = asyncio.run(Soak(folder, seed, channels, broken, patience).run(events, kills))
    counts, breaches = checker.counts(record), checker.breaches(record)
    if as_json:
        print(json.dumps({"counts": counts, "breaches": breaches}))
    else:
        print("\n".join(f"{count:>10,}  {name}" for name, count in counts.items()), end="\n\n")
        for promise, found in breaches.items():
            print(f"{f'{len(found):,} BROKEN' if found else 'kept':>10}  {promise}")
            print("".join(f"{'':14}{breach}\n" for breach in found[:5]), end="")
    is_broken = any(breaches.values())
    if is_broken and not broken:
        record.save(folder / "record.json")
        print(f"The home, its log and the record are in {folder}", file=sys.stderr)
    else:
        shutil.rmtree(folder)
    sys.exit(is_broken)


main()
