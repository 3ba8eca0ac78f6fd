"""Deletes what is older than keep_runs, a little at a time so that no other write waits long."""

import logging
from collections.abc import Iterator, Sequence
from typing import TypeVar

from wakeful.engine.supply import Supplier
from wakeful.store import pruning

T = TypeVar("T")

log = logging.getLogger("wakeful")
RUNS_AT_ONCE, ROWS_AT_ONCE = 25, 200
SOONEST_S, LATEST_S = 60, 86400


class Pruning(Supplier):
    name = "pruning"

    async def chore(self, key: str) -> None:
        store, keep = self.store, self.store.config.limits.keep_runs
        if not keep:
            return
        before, count = store.clock.now() - keep.total_seconds(), 0
        for ids in _batches(await store.read(pruning.old_runs, before), RUNS_AT_ONCE):
            if store.config.limits.keep_runs != keep:
                return  # the owner has thought better of it, and a reload asks for the chore anew
            count += await store.insist(pruning.delete_runs, before, ids)
        for leftovers in pruning.LEFTOVERS:
            for keys in _batches(await store.read(leftovers.find, before), ROWS_AT_ONCE):
                await store.insist(leftovers.delete, before, keys)
        pause_s = min(max(keep.total_seconds() / 10, SOONEST_S), LATEST_S)
        await store.insist(self.later, key, store.clock.now() + pause_s)
        if count:
            log.info("deleted %d runs that were older than keep_runs", count)


def _batches(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[at : at + size] for at in range(0, len(items), size))
