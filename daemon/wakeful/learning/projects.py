"""Work of hours or days."""

from wakeful.engine.supply import Supplier


class Projects(Supplier):
    name = "projects"
