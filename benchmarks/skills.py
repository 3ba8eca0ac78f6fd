"""What skills cost before each run, and after a change: python -m benchmarks.skills."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

from wakeful.home.folder import Home
from wakeful.learning.skills.supplier import Skills


def cpu_ms(work, times=20):
    work()
    began = time.process_time()
    for _ in range(times):
        work()
    return (time.process_time() - began) / times * 1000


def measure(count):
    with TemporaryDirectory() as folder:
        (home := Home(Path(folder))).prepare()
        for n in range(count):
            (skill := home.skills / f"job-{n}").mkdir()
            (skill / "SKILL.md").write_text(f"---\ndescription: {'Do a job. ' * 30}\n---\nSteps.")
        skills = Skills(SimpleNamespace(store=None, home=home))
        size = len(skills.section(["load_skill"], 200_000).encode())
        looking = cpu_ms(skills.version)
        listing = cpu_ms(lambda: skills.section(["load_skill"], 200_000))
    print(f"{count} skills: {size} bytes; CPU {looking:.2f} ms to look, {listing:.2f} ms to list")


if __name__ == "__main__":
    for count in (0, 200):
        measure(count)
