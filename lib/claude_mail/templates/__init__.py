"""The jinja2 templates in this folder. A file of the same name in `home/templates` replaces one.

An override that extends its own name extends ours. Values are escaped in `*.html.j2`, and only there.
Every failure is a SettingsError that names the file.
"""

import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import jinja2
from jinja2.bccache import Bucket

from claude_mail.errors import SettingsError
from claude_mail.text import one_line

FOLDER = Path(__file__).parent
_OURS = "default"  # "default/NAME" is always ours


def render(name: str, home: Path | None, cache: Path | None = None, /, **values: object) -> str:
    """`cache` is a folder for compiled templates. They are code, so no agent may write there."""
    try:
        return _environment(home, cache).get_template(name).render(values)
    except Exception as error:  # an owner's template can raise anything
        own = home / "templates" / name if home else FOLDER / name
        file = getattr(error, "filename", None) or (own if os.path.exists(own) else FOLDER / name)
        line = f", line {number}" if (number := getattr(error, "lineno", None)) else ""
        cause = one_line(f"{type(error).__name__}: {error}", 200)
        raise SettingsError(f"{file}{line}: {cause}: fix or remove the template") from None


class _Environment(jinja2.Environment):
    def join_path(self, template: str, parent: str) -> str:
        return f"{_OURS}/{template}" if template == parent else template


class _Compiled(jinja2.FileSystemBytecodeCache):
    """A damaged cache or a full disk only costs time."""

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(Exception):
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            Path(self.directory).mkdir(mode=0o700, exist_ok=True)
            super().dump_bytecode(bucket)


def _environment(home: Path | None, cache: Path | None) -> jinja2.Environment:
    """jinja2 notices an edited file by itself, but not an override that is added while `watch` runs."""
    overrides = frozenset((home / "templates").glob("*")) if home else frozenset()
    return _environment_with(home if overrides else None, cache, overrides)


@lru_cache(maxsize=8)
def _environment_with(home: Path | None, cache: Path | None, _: frozenset[Path]) -> jinja2.Environment:
    folders = [home / "templates", FOLDER] if home else [FOLDER]
    ours = jinja2.PrefixLoader({_OURS: jinja2.FileSystemLoader(FOLDER)})
    return _Environment(
        loader=jinja2.ChoiceLoader([ours, jinja2.FileSystemLoader(folders, encoding="utf-8-sig")]),
        bytecode_cache=_Compiled(str(cache)) if cache else None,
        autoescape=lambda name: str(name).endswith(".html.j2"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
