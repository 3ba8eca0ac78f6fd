"""What a command may spend of the owner's day, and counting what it has."""

from contextlib import closing
from datetime import datetime

from wakeful.core import budget
from wakeful.core.config import Config
from wakeful.engine.ledger import day_of
from wakeful.home.folder import Home
from wakeful.store import tallies
from wakeful.store.db import Db, Tx, connect


def left_today(db: Db, config: Config) -> float:
    """Without the part that is kept for chat and urgent work."""
    today = day_of(datetime.now(config.zone))
    spent = sum(
        n for day, name, n in tallies.since(db, today) if (day, name) == (today, tallies.USD)
    )
    return max(0, config.limits.usd_per_day * budget.ROUTINE_SHARE - spent)


def count(home: Home, config: Config, usd: float) -> None:
    """For a home whose daemon is down. It reads this when it starts."""
    home.prepare()
    with closing(connect(home.database, write=True, zone=lambda: config.zone)) as connection:
        now = datetime.now(config.zone)
        tallies.add(Tx(connection, now.timestamp(), config), day_of(now), tallies.USD, usd)
