"""What keeps a login from run to run: cookies, and the local storage of sites that had a yes.

Runs browse apart from one another. Each starts from this file, and merges its changes back.
"""

import asyncio
import json
from pathlib import Path

from wakeful.core.conversation import Json
from wakeful.plugin import Rejected, workspace

FILE = "profile.json"
State = dict[str, list[Json]]
KEYS = {"cookies": ("name", "domain", "path", "partitionKey"), "origins": ("origin",)}


class Profile:
    def __init__(self, folder: Path) -> None:
        self._folder, self._writing = folder, asyncio.Lock()

    async def read(self) -> State:
        return await asyncio.to_thread(self._read)

    async def merge(self, before: State, after: State) -> None:
        async with self._writing:
            if after != before:
                await asyncio.to_thread(self._merge, before, after)

    def _read(self) -> State:
        try:
            kept = json.loads((self._folder / FILE).read_bytes())
            return {part: [*kept[part]] for part in KEYS}
        except FileNotFoundError:
            return {part: [] for part in KEYS}
        except (ValueError, KeyError, TypeError) as error:
            raise Rejected(f"browser/{FILE} is damaged; the owner can delete it") from error

    def _merge(self, before: State, after: State) -> None:
        state = self._read()
        for part, keys in KEYS.items():
            kept, old, new = (
                {tuple(map(item.get, keys)): item for item in each[part]}
                for each in (state, before, after)
            )
            kept |= {key: item for key, item in new.items() if old.get(key) != item}
            state[part] = [item for key, item in kept.items() if key in new or key not in old]
        workspace.save(self._folder, FILE, json.dumps(state).encode())
