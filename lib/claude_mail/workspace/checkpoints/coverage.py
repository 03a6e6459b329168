"""The limits of a checkpoint, and which ignored things are taken for build output."""

import os
from contextlib import suppress
from itertools import islice
from pathlib import Path
from zlib import crc32

MAX_FILES = 1_000_000
MAX_NEW_BYTES = 5_000_000_000  # read by one checkpoint
MAX_COPIED_BYTES = 10_000_000_000  # in one checkpoint. What does not fit is read-only to a run
MAX_COPIED_FILES = 200_000
MAX_READ_ONLY = 200  # places, each of which is a mount
SPARE_BYTES = 50_000_000  # so that the journal can still be written
# Past these three a file is copied, which is quicker than having git hash it.
MAX_FILE_BYTES = 50_000_000
MAX_IGNORED_BYTES = 1_000_000
MAX_IGNORED_FILES = 200  # in one folder
_MAX_OUTLINED = 100  # folders

# fmt: off
_GENERATED_FOLDERS = frozenset((
    "__pycache__", "bower_components", "node_modules", ".dart_tool", ".hypothesis", ".mypy_cache", ".next",
    ".nox", ".nuxt", ".parcel-cache", ".pytest_cache", ".ruff_cache", ".svelte-kit", ".tox", ".turbo",
))
_BUILT_FOLDERS = _GENERATED_FOLDERS | frozenset((
    "_build", "_site", "build", "DerivedData", "dist", "htmlcov", "Pods", "venv", ".build", ".cache",
    ".gradle", ".venv",
))
# People give these names to folders of their own too, so the tool's own file must stand beside them.
_BUILT_BESIDE = {
    "bin": ("*.csproj", "*.fsproj"),
    "coverage": ("package.json", "Gemfile"),
    "obj": ("*.csproj", "*.fsproj"),
    "target": ("Cargo.toml", "pom.xml", "build.sbt", "project.clj"),
    "vendor": ("go.mod", "composer.json", "Gemfile"),
}
_BUILT_ENDINGS = (
    ".a", ".class", ".dll", ".dylib", ".elc", ".exe", ".hi", ".lo", ".o", ".pyc", ".pyo", ".so",
    ".tsbuildinfo", ".egg-info/", ".coverage", ".DS_Store",
)
# fmt: on


def is_generated(folder: str) -> bool:
    """Only a tool makes such a folder, so it needs no ignore rule: a plain workspace has none."""
    name = os.path.basename(folder.rstrip("/"))
    return name in _GENERATED_FOLDERS or ("env" in name and os.path.lexists(f"{folder}/pyvenv.cfg"))


def is_built(top: str, path: str) -> bool:
    """For an ignored path, given from the `top` of its repository."""
    *folders, name = path.split("/")
    if name.startswith(".env"):  # services/build/.env
        return False
    if path.endswith(_BUILT_ENDINGS) or not _BUILT_FOLDERS.isdisjoint(folders[-2 if not name else -1 :]):
        return True
    signs = _BUILT_BESIDE.get(folders[-1], ()) if folders else ()
    return any(any(Path(top, *folders[:-1]).glob(sign)) for sign in signs)


def is_bulky(folder: str) -> bool:
    """For an ignored folder. Repositories in it do not count: they are somebody's work, with own rules."""
    files, waiting = 0, [folder]
    while waiting and files <= MAX_IGNORED_FILES:
        place = waiting.pop()
        if os.path.lexists(f"{place}/.git") or not os.access(place, os.R_OK | os.X_OK):
            continue
        with os.scandir(place) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(entry.path)
                elif (files := files + 1) > MAX_IGNORED_FILES:
                    break
    return files > MAX_IGNORED_FILES


def outline(folder: str) -> str:
    """Of a huge folder, at a bounded cost. Changes when a name comes or goes in its topmost folders."""
    places, marks = [folder], []
    for place in islice(places, _MAX_OUTLINED):  # which grows meanwhile
        with suppress(OSError):
            facts = os.lstat(place)
            marks.append((facts.st_ino, facts.st_mtime_ns, facts.st_mode))
            with os.scandir(place) as entries:
                first = islice(entries, MAX_IGNORED_FILES)
                places += [entry.path for entry in first if entry.is_dir(follow_symlinks=False)]
    return str(crc32(repr(marks).encode()))
