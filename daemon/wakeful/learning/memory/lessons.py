"""Learns from runs that went badly."""

from wakeful.engine.supply import Supplier


class Lessons(Supplier):
    name = "lessons"
