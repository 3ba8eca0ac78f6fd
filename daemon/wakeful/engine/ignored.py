"""Why each trigger's latest events started no run. In memory, so that a sensor costs no write."""

import json
from collections import defaultdict, deque
from dataclasses import dataclass

from wakeful.core.conversation import Json
from wakeful.core.events import Event
from wakeful.store.writer import Store

KEPT, CHARS = 20, 300
BURST_S = 1  # events this close together, with one reason, are counted and not kept


@dataclass
class Miss:
    at: float
    why: str
    event: str
    count: int = 1


class Ignored:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.latest: defaultdict[str, deque[Miss]] = defaultdict(lambda: deque(maxlen=KEPT))

    def note(self, trigger: str, why: str, event: Event | None = None) -> None:
        misses, now = self.latest[trigger], self._store.clock.now()
        redact = self._store.config.secrets.redact
        why = redact(why)[:CHARS]
        if misses and misses[-1].why == why and now < misses[-1].at + BURST_S:
            misses[-1].count += 1
        else:
            shown = f"{event.about} {_head(event.payload)}".strip() if event else ""
            misses.append(Miss(now, why, redact(shown)[:CHARS]))


def _head(payload: Json) -> str:
    """Its beginning, in whole values so that a secret is never cut before it is redacted."""
    text = ""
    for piece in json.JSONEncoder(ensure_ascii=False).iterencode(payload):
        if len(text := text + piece) > CHARS:
            break
    return "" if payload is None else text
