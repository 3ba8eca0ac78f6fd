"""Lends runs the browser."""

from wakeful.engine.supply import Supplier


class Browsing(Supplier):
    name = "browser"
