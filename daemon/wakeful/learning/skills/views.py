"""Skills as JSON, for the command line and the API. These block, and raise Rejected."""

from wakeful.core.conversation import Json
from wakeful.learning.skills import bundle
from wakeful.learning.skills.library import Change, Library, Skill


def listed(library: Library) -> list[dict[str, Json]]:
    """A broken skill has its path for a name, and says why it is `broken`."""
    found = library.found()
    changes = [] if ".history" in found.broken else library.changes()
    skills = [_brief(library, found.skills[name], changes) for name in sorted(found.skills)]
    blank = {"description": "", "origin": "", "folder": None, "tool": None}
    return skills + [{"name": name, **blank, "broken": why} for name, why in found.broken.items()]


def shown(library: Library, name: str) -> dict[str, Json]:
    skill, changes = library.found().get(name), library.changes(name)
    more = {"body": skill.text.body, "files": [*bundle.contents(skill.folder)], "changes": changes}
    return _brief(library, skill, changes) | more


def _brief(library: Library, skill: Skill, changes: list[Change]) -> dict[str, Json]:
    return {
        "name": skill.text.name,
        "description": skill.text.description,
        "origin": library.origin(skill, changes),
        "folder": str(skill.folder),
        "tool": None,
        "broken": None,
    }
