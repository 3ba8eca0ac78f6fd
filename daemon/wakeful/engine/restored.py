"""What waits for a yes after a restore."""

from wakeful.engine.supply import Supplier


class Restored(Supplier):
    name = "restored"
