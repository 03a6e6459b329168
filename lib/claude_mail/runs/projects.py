"""What `/project` can name: a desk that the sender may use, or a repository below the workspace."""

import os
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from claude_mail.config import places
from claude_mail.config.desks import Desk
from claude_mail.config.settings import Settings
from claude_mail.errors import Problem
from claude_mail.policy import tree
from claude_mail.text import one_line

_LEVELS, _MOST_FOLDERS, _MOST_LISTED = 5, 5000, 100


class Project(NamedTuple):
    name: str
    desk: str
    folder: Path | None  # none: that desk's workspace


def of(settings: Settings, sender: str, desk: Desk) -> list[Project]:
    desks = [
        Project(d.name, d.name, None)
        for d in settings.desks
        if d.name and d.kind == "work" and d.serves(sender)
    ]
    found = _repositories(settings, desk.workspace)
    return desks + [Project(str(folder.relative_to(desk.workspace)), desk.name, folder) for folder in found]


def named(projects: list[Project], name: str) -> Project:
    """By its whole name, else by its last folder, in any letter case."""
    wanted = name.strip("/").casefold()
    for fits in (
        [p for p in projects if p.name == name][:1],  # a desk wins over a repository
        [p for p in projects if p.name.casefold() == wanted],
        [p for p in projects if p.name.casefold().endswith(f"/{wanted}")],
        [p for p in projects if f"/{p.name}".casefold().endswith(f"/{wanted.rstrip('.,:')}")],
    ):
        if len(fits) == 1:
            return fits[0]
        if fits:
            raise Problem(f"several projects are named `{one_line(name, 80)}`. {listed(fits)}")
    raise Problem(f"there is no project `{one_line(name, 80)}`. {listed(projects)}")


def listed(projects: list[Project]) -> str:
    if not projects:
        return "There are no desks to choose from, and no repositories below the workspace."
    names = [one_line(project.name, 200) for project in projects[:_MOST_LISTED]]
    more = [f"and {len(projects) - _MOST_LISTED:,} more"] * (len(projects) > _MOST_LISTED)
    return "\n".join(["The projects are:", "", *(f"    {name}" for name in names + more)])


def _repositories(settings: Settings, workspace: Path) -> list[Path]:
    closed = set(map(str, (*settings.private_paths, *places.hidden_paths())))
    found: set[str] = set()

    def skip(folder: str) -> bool:
        parent, name = os.path.split(folder)
        return name[0] == "." or tree.is_tools(folder) or folder in closed or parent in found

    for folder, entries in islice(tree.walk(str(workspace), skip, _LEVELS), _MOST_FOLDERS):
        if folder != str(workspace) and any(entry.name == ".git" for entry in entries):
            found.add(folder)
    return sorted(map(Path, found))
