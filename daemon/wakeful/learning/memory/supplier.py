"""Gives runs their memory."""

from wakeful.engine.supply import Supplier


class Remembering(Supplier):
    name = "memory"
