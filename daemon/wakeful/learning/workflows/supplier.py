"""Learns workflows, and hands events to them."""

from wakeful.engine.supply import Supplier


class Habits(Supplier):
    name = "habits"
