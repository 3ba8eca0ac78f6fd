"""Gives runs their skills."""

from wakeful.engine.supply import Supplier


class Skills(Supplier):
    name = "skills"
