"""The jinja2 templates in this folder. A file of the same name in `home/templates` replaces one.

An override that extends its own name extends ours. Values are escaped in `*.html.j2`, and only there.
Every failure is a SettingsError that names the file.
"""

import hashlib
import os
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from claude_mail.errors import SettingsError
from claude_mail.text import one_line

if TYPE_CHECKING:
    import jinja2

FOLDER = Path(__file__).parent
_OURS = "default"  # "default/NAME" is always ours
_MOST_SLOTS = 24  # larger shapes seldom come twice, and would only fill the cache


def render(name: str, home: Path | None, /, **values: object) -> str:
    try:
        return _environment(home).get_template(name).render(values)
    except Exception as error:  # an owner's template can raise anything
        own = home / "templates" / name if home else FOLDER / name
        file = getattr(error, "filename", None) or (own if os.path.exists(own) else FOLDER / name)
        line = f", line {number}" if (number := getattr(error, "lineno", None)) else ""
        cause = one_line(f"{type(error).__name__}: {error}", 200)
        raise SettingsError(f"{file}{line}: {cause}: fix or remove the template") from None


def fill(name: str, home: Path | None, cache: Path | None, /, **values: object) -> str:
    """As `render`, for a template that only inserts its strings and tests whether they are empty.

    Values are strings, flags and numbers, alone or in lists and dicts.

    Importing jinja2 and compiling cost more than all the rest of an answer. So ours is rendered once for
    each shape of values (flags, lengths, what is empty) with numbered slots for the strings, and that form
    is kept in `cache`, which no agent may write. An override may do more, so it turns the cache off.
    """
    strings: list[str] = []
    shape = {key: _slotted(value, strings) for key, value in values.items()}
    if cache is None or len(strings) > _MOST_SLOTS or (home and os.path.exists(home / "templates")):
        return render(name, home, **values)
    version = sorted(
        (entry.name, entry.stat().st_mtime_ns) for entry in os.scandir(FOLDER) if entry.is_file()
    )
    file = cache / hashlib.sha256(repr((name, version, shape)).encode()).hexdigest()[:32]
    try:
        form = file.read_text("utf-8")
    except (OSError, ValueError):
        form = ""
    if not form:
        form = render(name, None, **shape)
        _keep(file, form)
    if _is_html(name):
        from markupsafe import escape

        strings = [escape(string) for string in strings]
    return re.sub("\0([0-9]+)\0", lambda slot: strings[int(slot[1])], form)


def warm_up() -> None:
    _environment(None)


def _is_html(name: str | None) -> bool:
    return str(name).endswith(".html.j2")


def _slotted(value: object, strings: list[str]) -> object:
    if isinstance(value, str) and value:
        strings.append(value)
        return f"\0{len(strings) - 1}\0"
    if isinstance(value, dict):
        return {key: _slotted(item, strings) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_slotted(item, strings) for item in value]
    return value


def _keep(file: Path, form: str) -> None:
    """A cache that cannot be written only costs time."""
    from claude_mail.config import atomic

    with suppress(OSError):
        file.parent.mkdir(mode=0o700, exist_ok=True)
        atomic.write(file, form.encode())


@lru_cache(maxsize=8)
def _environment(home: Path | None) -> "jinja2.Environment":
    import jinja2

    class Environment(jinja2.Environment):
        def join_path(self, template: str, parent: str) -> str:
            return f"{_OURS}/{template}" if template == parent else template

    folders = [home / "templates", FOLDER] if home else [FOLDER]
    ours = jinja2.PrefixLoader({_OURS: jinja2.FileSystemLoader(FOLDER)})
    return Environment(
        loader=jinja2.ChoiceLoader([ours, jinja2.FileSystemLoader(folders, encoding="utf-8-sig")]),
        autoescape=_is_html,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        cache_size=0,  # `watch` must notice an override that was added since it started
    )
