"""Finds another way for a message that its channel cannot take."""

import json
import logging
from collections.abc import Sequence
from sqlite3 import Row

from wakeful.core.messages import TERMINAL
from wakeful.core.text import shorten
from wakeful.engine import posting
from wakeful.store import outbox
from wakeful.store.db import Tx

log = logging.getLogger("wakeful")


def _pass_on(tx: Tx, row: Row, working: set[str]) -> bool:
    spares = [*json.loads(row["spares"]), row["channel"]]
    for taker in (spare for spare in spares if spare in working):
        if posting.send_to(tx, row["message"], taker, spares, row["due"]):
            if row["doubts"]:  # it may have arrived, so this is marked as a possible repeat
                sql = "UPDATE outbox SET doubts = 1 WHERE message = ? AND channel = ?"
                tx.run(sql, row["message"], taker)
            return True
    return False


def pass_all(tx: Tx, channel: str, working: set[str], only_deaf: bool) -> None:
    """A channel that only cannot hear still takes reports. It could take no answer, though."""
    for row in outbox.pending(tx, channel):
        if not (only_deaf and row["kind"] in posting.REPORTS) and _pass_on(tx, row, working):
            outbox.update(tx, [row["id"]], state="dropped")


def give_up(tx: Tx, channel: str, ids: Sequence[int], cause: str, working: set[str]) -> None:
    log.error("channel %s did not take a message: %s", channel, cause)
    outbox.update(tx, ids, state="failed")
    rows = [outbox.get(tx, id) for id in ids]
    for row in rows:
        if row["answer"] is None and not _pass_on(tx, row, working):
            posting.send_to(tx, row["message"], TERMINAL, [], tx.now)
    began = "".join(f" It began: {shorten(row['text'], 200)}" for row in rows[:1])
    text = f"Channel {channel} did not take a message: {cause}\n`wakeful messages` has it.{began}"
    others = [name for name in tx.config.owner_channels if name != channel]
    posting.alert_daily(tx, f"refused:{channel}", text, via=others)


def undelivered(tx: Tx, channel: str, ref: str, cause: str, working: set[str]) -> None:
    give_up(tx, channel, [row["id"] for row in outbox.sent_as(tx, channel, ref)], cause, working)


def rehome(tx: Tx) -> None:
    """For messages whose channel has been removed."""
    for channel in set(outbox.channels_with_pending(tx)) - set(tx.config.channels):
        for row in outbox.pending(tx, channel):
            takers = [*posting.ladder(tx.config, None, urgent=False), TERMINAL]
            if not any(d["state"] == "sent" for d in outbox.of_message(tx, row["message"])):
                any(posting.send_to(tx, row["message"], c, takers, row["due"]) for c in takers)
            outbox.update(tx, [row["id"]], state="dropped")
