"""What commands see of the machine: its programs, and none of the places where people keep files."""

import glob
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress

from claude_mail.policy import secrets, tree

# fmt: off
# In the home folder. Programs and packages only: the folders above some of these hold registry tokens.
TOOLCHAINS = (
    ".local/bin", ".local/lib", ".local/pipx", ".local/share/pipx", ".local/share/uv/python",
    ".local/share/uv/tools", ".local/share/virtualenvs", ".local/share/mise", ".local/share/fnm",
    ".local/share/pnpm", ".local/share/claude", ".pyenv", ".nvm", ".npm-global", ".volta", ".bun", ".asdf",
    ".deno/bin", ".rbenv", ".rustup", ".cargo/bin", ".cargo/registry", ".sdkman/candidates", ".m2/repository",
    ".cache/ms-playwright", ".nix-profile", "go/bin", "go/pkg", "Library/Python", "Library/pnpm",
    "Library/Caches/ms-playwright", "anaconda3", "miniconda3", "miniforge3", "micromamba",
)
_SYSTEM = frozenset((
    "bin", "dev", "etc", "gnu", "lib", "lib32", "lib64", "libx32", "nix", "opt", "proc", "run", "sbin",
    "snap", "sys", "usr", "Applications", "Library", "System", "private",
))
_DATA_IN_SYSTEM = (
    "/run/credentials", "/run/media", "/run/secrets", "/run/user", "/usr/local/var/www", "/private/tmp",
    "/private/var/tmp", "/usr/local/src", "/usr/src",
)
_SYSTEM_IN_DATA = ("/var/cache/fontconfig", "/var/lib/dpkg", "/var/lib/rpm", "/home/linuxbrew/.linuxbrew")
_BESIDE_BIN = ("conf", "include", "lib", "lib64", "libexec", "pkg", "pyvenv.cfg", "share", "ssl")
# fmt: on
_SETTINGS = ("/etc", "/usr/local/etc")
_OPTIONAL = "/opt"  # programs are installed there, and services deployed
_LEADING_TO_PROGRAMS = ("/usr/bin", "/usr/local/bin", "/etc/alternatives")  # by links


def data(env: Mapping[str, str]) -> Iterator[str]:
    """Whatever is not known to be the system's."""
    with os.scandir("/") as entries:
        others = [entry for entry in entries if entry.name not in _SYSTEM and not entry.is_symlink()]
    yield from (entry.path for entry in others if entry.is_dir() or secrets.is_named_secret(entry.name))
    yield from filter(os.path.isdir, _DATA_IN_SYSTEM)
    for folder in _SETTINGS:
        yield from secrets.in_system(folder)
    packages = glob.glob(f"{_OPTIONAL}/*/")
    used = "\n".join(_ways_to_programs(env)) if packages else ""
    for folder in packages:
        yield from secrets.in_sight(folder[:-1], 3) if folder in used else [folder[:-1]]
    yield from secrets.in_sight(_OPTIONAL, 1)


def _ways_to_programs(env: Mapping[str, str]) -> Iterator[str]:
    yield from (f"{place}/" for place in (*programs(env), *env.values()))
    for top in _LEADING_TO_PROGRAMS:
        with suppress(OSError), os.scandir(top) as entries:
            yield from [os.readlink(entry.path) for entry in entries if entry.is_symlink()]
    yield from (os.fsdecode(tree.read(file, 10_000)) for file in glob.glob("/etc/ld.so.conf.d/*"))


def programs(env: Mapping[str, str]) -> Iterator[str]:
    """The installations behind PATH and the like, wherever they are. Some of these do not exist."""
    yield from (*_SYSTEM_IN_DATA, sys.prefix, sys.base_prefix)
    yield from (
        path for name, path in env.items() if re.search("CERT|CA_?(BUNDLE|FILE|INFO)|._HOME$|ROOT$", name)
    )
    for folder in env["PATH"].split(":"):
        yield from _installation(folder)
        with suppress(OSError):  # as in a virtual environment
            yield from _installation(os.path.dirname(os.path.realpath(f"{folder}/python3", strict=True)))


def _installation(folder: str) -> list[str]:
    prefix, name = os.path.split(folder.rstrip("/"))
    if name == "shims":
        return [prefix]
    whole = name == "bin" and not tree.read(f"{prefix}/.git/HEAD", 1)  # not a project's folder of scripts
    return [folder, *(f"{prefix}/{part}" for part in _BESIDE_BIN if whole)]
