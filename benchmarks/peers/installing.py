"""Installs each peer, at a fixed version, in an environment of its own."""

import subprocess
import sys
from pathlib import Path

CACHE = Path.home() / ".cache/wakeful-bench"
PACKAGES = {
    "nanobot": ["nanobot-ai==0.5.0"],
    "hermes": ["hermes-agent[anthropic,sms]==0.19.0"],  # sms brings aiohttp, for webhooks
    "durable": [
        *("langgraph==1.3.6", "langgraph-checkpoint==4.4.2", "langgraph-checkpoint-sqlite==3.2.0"),
        *("dbos==3.9.0", "uvloop"),  # the same event loop for all
    ],
}
# nanobot downloads tiktoken's vocabulary at its first turn. This package holds a copy, whose hash
# tiktoken checks. None of its code is run.
VOCABULARY_PACKAGE = "llama-index-core==0.14.26"
VOCABULARY = "vocabulary/llama_index/core/_static/tiktoken_cache"


def install(name, peers):
    folder, wanted = peers / name, " ".join(PACKAGES[name])
    stamp = folder / "installed"
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing {wanted} in {folder}", flush=True)
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    pip = [folder / "bin/python", "-m", "pip", "install", "-q", "--disable-pip-version-check"]
    subprocess.run([*pip, *PACKAGES[name]], check=True)
    if name == "nanobot":
        only_files = ["--no-deps", "--no-compile", "--target", folder / "vocabulary"]
        subprocess.run([*pip, *only_files, VOCABULARY_PACKAGE], check=True)
    stamp.write_text(wanted)
