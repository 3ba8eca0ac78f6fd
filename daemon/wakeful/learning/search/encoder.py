"""The child process that holds the embedding model, and fetches it if need be."""

import os
import re
import sys
import threading
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np
import onnxruntime
from tokenizers import Tokenizer, Truncation

from wakeful.core.text import describe
from wakeful.learning.search import ranking

WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
"""Smallest first."""
TOKENS = 256
OWNER = re.compile(r"\b(?:the )?owner\b(['\u2019]s)?(?! of\b)", re.IGNORECASE)
"""The agent's word for its user. The model would take it to be about property."""


class Encoder:
    def __init__(self, folder: Path) -> None:
        weights = _weights(folder)
        if not weights:
            raise FileNotFoundError(f"{folder} must hold tokenizer.json and model.onnx")
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        tokenizer.padding, tokenizer.truncation = None, Truncation(TOKENS)
        self._tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # It works in the background of a small machine.
        self._model = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])

    def embed(self, docs: list[tuple[int, list[str]]]) -> list[tuple[bytes, bytes]]:
        return [ranking.pack(n, np.array([*map(self._vector, texts)])) for n, texts in docs]

    def shortlist(self, query: str, sketches: bytes) -> tuple[list[int], bytes]:
        vector = self._vector(query)
        return ranking.shortlist(vector, sketches), vector.tobytes()

    def choose(
        self, query: str, vector: bytes, docs: list[tuple[bytes | None, float]], limit: int
    ) -> list[tuple[int, float, int]]:
        return ranking.choose(np.frombuffer(vector, np.float32), self._known(query), docs, limit)

    def _vector(self, text: str) -> ranking.Vectors:
        text = OWNER.sub(lambda found: "your" if found[1] else "you", text)
        # One text at a time: a quantised model's answer depends on the rest of its batch.
        ids = np.array([self._tokenizer.encode(text).ids], np.int64)
        given = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        wanted = {each.name: given[each.name] for each in self._model.get_inputs()}
        tokens = self._model.run(None, wanted)[0]
        mean = tokens.reshape(-1, tokens.shape[-1]).mean(axis=0)
        return np.asarray(mean / np.linalg.norm(mean), np.float32)

    def _known(self, text: str) -> float:
        """The share of a text that the model has words for, and does not spell out in scraps."""
        known = letters = 0
        for word in re.findall(r"[^\W\d_]+", text):
            ids = self._tokenizer.encode(word, add_special_tokens=False).ids
            pieces = [self._tokenizer.decode([each]).strip("# ") for each in ids]
            whole = len(pieces) == 1 and word.isascii()
            known += sum(len(piece) for piece in pieces if whole or len(piece.encode()) > 3)
            letters += len(word)
        return min(1, known / max(1, letters))


def _weights(folder: Path) -> Path | None:
    found = (folder / name for name in WEIGHTS if (folder / name).exists())
    return next(found, None) if (folder / "tokenizer.json").exists() else None


def _download(repository: str, folder: Path) -> None:
    from huggingface_hub import hf_hub_download, list_repo_files

    files = list_repo_files(repository)
    weights = next((name for name in WEIGHTS if name in files), None)
    if not weights:
        raise FileNotFoundError("the repository has no model.onnx")
    for name in ("tokenizer.json", weights):
        hf_hub_download(repository, name, local_dir=folder)


def _serve(parent: Connection, folder: Path, repository: str) -> None:
    try:
        if repository and not _weights(folder):
            parent.send(("downloading", None))
            _download(repository, folder)
        encoder = Encoder(folder)
        parent.send(("ready", None))
        while True:
            method, *arguments = parent.recv()
            parent.send(("done", getattr(encoder, method)(*arguments)))
    except Exception as error:
        if not isinstance(error, EOFError | ConnectionResetError | BrokenPipeError):
            parent.send(("failed", describe(error)))


if __name__ == "__main__":
    socket, folder, repository = sys.argv[1:]
    work = (Connection(int(socket)), Path(folder), repository)
    threading.Thread(target=_serve, args=work, daemon=True).start()
    sys.stdin.read()  # It ends when the parent does, even in the middle of a download.
    os._exit(0)
