"""Deletes what is older than keep_runs."""

from wakeful.engine.supply import Supplier


class Pruning(Supplier):
    name = "pruning"
