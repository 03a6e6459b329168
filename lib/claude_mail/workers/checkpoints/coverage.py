"""The limits of a checkpoint, and which ignored things are taken for build output."""

import os

MAX_FILES = 1_000_000
MAX_NEW_BYTES = 5_000_000_000  # read by one checkpoint
MAX_FILE_BYTES = 50_000_000
MAX_IGNORED_BYTES = 1_000_000
MAX_IGNORED_FILES = 200  # in one folder

# fmt: off
_BUILT_FOLDERS = frozenset((
    "__pycache__", "_build", "_site", "bin", "bower_components", "build", "cache", "coverage", "DerivedData",
    "dist", "htmlcov", "node_modules", "obj", "out", "Pods", "target", "vendor", "venv", ".build", ".cache",
    ".dart_tool", ".gradle", ".hypothesis", ".mypy_cache", ".next", ".nox", ".nuxt", ".parcel-cache",
    ".pytest_cache", ".ruff_cache", ".svelte-kit", ".terraform", ".tox", ".turbo", ".venv",
))
_BUILT_ENDINGS = (
    ".a", ".class", ".d", ".dll", ".dylib", ".elc", ".exe", ".hi", ".lo", ".o", ".obj", ".pyc", ".pyo", ".so",
    ".tsbuildinfo", ".egg-info/", ".coverage", ".DS_Store",
)
# fmt: on


def is_built(path: str) -> bool:
    """For an ignored path, given from the top of its repository."""
    *folders, name = path.split("/")
    if name.startswith(".env"):  # services/cache/.env
        return False
    return path.endswith(_BUILT_ENDINGS) or not _BUILT_FOLDERS.isdisjoint(folders[-2 if not name else -1 :])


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
