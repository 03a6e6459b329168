"""Settings' values as people type them. An unclear value is an error that names its setting."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from claude_mail.errors import SettingsError

ADDRESS = r"[A-Za-z0-9!#$%&'*+/=?^_`{|}~.-]+@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)*"
_FLAGS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)
_NOT_A_NAME = (
    (r"\\|^[A-Za-z]:$", "this is no Windows; under WSL, C:\\Users is /mnt/c/Users"),
    (r"[$`*]|%\w+%|^[~∼～˜]", "only a leading ~ or $HOME is expanded"),
    (r":|[\s,;]~$", "give one path on this machine, and no address or list"),
    ("^[\"'“„‘]|[\"'”’]$", "it has a stray quote"),
)


def addresses(what: str, text: str) -> tuple[str, ...]:
    """`a@x, b@y; Ana Ruiz <c@z> "Ruiz, Ana" <d@z>`, lower-cased, in order."""
    found: list[str] = []
    name: list[str] = []  # words that must turn out to be a display name
    for bracketed, word in re.findall(r'(?:"[^"]*+"\s*+)?<([^<>]++)>|([^\s,;<]+|<)', text):
        if word and "@" not in word:
            name.append(word)
            continue
        bare = (bracketed or word).strip("\"' ").removeprefix("mailto:")
        if (word and name) or "*" in bare or not re.fullmatch(ADDRESS, bare):
            name = name if word and name else [bare]
            break
        found.append(bare.lower())
        name.clear()
    if name:
        raise SettingsError(f"{what}: {' '.join(name)[:80]!r} is not a whole address such as you@example.org")
    return tuple(dict.fromkeys(found))


def address(what: str, text: str) -> str:
    found = addresses(what, text)
    if not found:
        raise SettingsError(f"{what} is not set: give an address, such as you@example.org")
    if len(found) > 1:
        raise SettingsError(f"{what} must be one address, not {len(found)}")
    return found[0]


def fingerprint(what: str, text: str) -> str:
    key = "".join(text.split()).upper().removeprefix("0X")
    if key and not re.fullmatch("[0-9A-F]{40}|[0-9A-F]{64}", key):
        raise SettingsError(f"{what} must be a key's whole fingerprint, as `gpg --fingerprint` shows it")
    return key


def choice(what: str, text: str, choices: Sequence[str]) -> str:
    for option in choices:
        if option.lower() == text.strip().lower():
            return option
    raise SettingsError(f"{what} must be one of {', '.join(choices)}, not {text!r}")


def hint(typed: str, known: Sequence[str]) -> str:
    """` (did you mean X?)`, or nothing when no known name is close."""
    import difflib  # an empty pass has no need of it

    by_folded = {name.lower(): name for name in known}
    close = difflib.get_close_matches(typed.lower(), by_folded, 1, 0.82)
    return f" (did you mean {by_folded[close[0]]}?)" if close else ""


class Values(dict[str, str]):
    """The merged settings. An empty value means the default."""

    def text(self, name: str, default: str = "") -> str:
        return self.get(name, "").strip() or default

    def words(self, name: str) -> tuple[str, ...]:
        return tuple(re.findall(r"[^\s,;]+", self.text(name)))

    def flag(self, name: str, default: bool = False) -> bool:
        text = self.text(name, str(default))
        if text.lower() not in _FLAGS:
            raise SettingsError(f"{name} must be true or false, not {text!r}")
        return _FLAGS[text.lower()]

    def number(self, name: str, default: int, least: int = 1, most: int = 1_000_000) -> int:
        text = self.text(name, str(default))
        if not re.fullmatch("[0-9]{1,9}", text) or not least <= int(text) <= most:
            raise SettingsError(f"{name} must be a whole number from {least} to {most}, not {text!r}")
        return int(text)

    def choice(self, name: str, choices: Sequence[str], default: str = "") -> str:
        return choice(name, self.text(name, default or choices[0]), choices)


def usable_folder(folder: Path) -> bool:
    """It can be written in, or made."""
    nearest = next(place for place in (folder, *folder.parents) if os.path.exists(place))
    return nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)


def path(what: str, text: str, base: Path, follow_links: bool = True) -> Path:
    """Relative to the file that names it, since a scheduler's working folder is arbitrary.

    A name that exists is taken as it is. One that would have to be made must not look like something else.
    """
    typed = text if "\0" in text else expand_home(text.strip())
    if "\\" in typed and not os.path.lexists(base / typed):
        typed = re.sub(r"\\([^\w/\\])", r"\1", typed)  # as a terminal escapes a dropped folder
    place = base
    for name in Path(typed).parts:
        place /= name
        if not os.path.lexists(place) and (doubt := _mistaken_for(name)):
            raise SettingsError(f"{what}: write out {text!r} in full: {doubt}")
    return Path(os.path.realpath(place)) if follow_links else place


def expand_home(text: str) -> str:
    return os.path.expanduser(re.sub(r"^\$(HOME|\{HOME\})(?=/|$)", "~", text))


def _mistaken_for(name: str) -> str:
    if not name.isprintable():
        return "it holds an invisible character, so type it again"
    return next((doubt for pattern, doubt in _NOT_A_NAME if re.search(pattern, name)), "")
