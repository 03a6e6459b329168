"""What setup finds in a workspace: repositories, and their languages."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

_MAX_FOLDERS = 2000
_LEVELS = 3  # a folder of repositories, a repository, and one part of it
_NOT_PROJECTS = ("node_modules", "vendor", "venv", "target", "Library")


class Language(NamedTuple):
    name: str
    marks: str  # files that only its projects have
    hosts: str  # of its public registry


_LANGUAGES = (
    Language("Python", "pyproject.toml requirements.txt setup.py Pipfile", "pypi.org files.pythonhosted.org"),
    Language("JavaScript", "package.json", "registry.npmjs.org registry.yarnpkg.com"),
    Language("Rust", "Cargo.toml", "index.crates.io static.crates.io"),
    Language("Go", "go.mod", "proxy.golang.org sum.golang.org"),
    Language("Ruby", "Gemfile", "rubygems.org index.rubygems.org"),
    Language("Java", "pom.xml build.gradle build.gradle.kts", "repo.maven.apache.org repo1.maven.org"),
    Language("C#", ".csproj .sln", "api.nuget.org"),
    Language("Dart", "pubspec.yaml", "pub.dev"),
    Language("Elixir", "mix.exs", "repo.hex.pm"),
)


def holds_repositories(workspace: Path) -> bool:
    """It is one, or a folder of them."""
    return any(".git" in names for names in _listings(workspace, 2))


def languages(workspace: Path) -> list[Language]:
    names = {name for listing in _listings(workspace, _LEVELS) for name in listing}
    names |= {os.path.splitext(name)[1] for name in names}
    return [language for language in _LANGUAGES if not names.isdisjoint(language.marks.split())]


def _listings(top: Path, levels: int) -> Iterator[list[str]]:
    """The names in each folder, nearest first. Links and hidden folders are not entered."""
    level = [str(top)]
    for _ in range(levels):
        below: list[str] = []
        for folder in level[:_MAX_FOLDERS]:
            with suppress(OSError), os.scandir(folder) as scan:
                entries = list(islice(scan, 10 * _MAX_FOLDERS))
                yield [entry.name for entry in entries]
                folders = (entry for entry in entries if entry.is_dir(follow_symlinks=False))
                below += (e.path for e in folders if e.name[0] != "." and e.name not in _NOT_PROJECTS)
        level = below
