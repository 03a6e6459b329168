"""The dotenv file, read strictly: a line that could mean two things is an error, never a guess."""

import io
import os
import re
from pathlib import Path

from dotenv.parser import parse_stream

from claude_mail.config.values import expand_home
from claude_mail.errors import SettingsError

MAX_FILE_SIZE = 5_000_000  # characters: some 40,000 contacts
# Endings of the names whose values may hold " #".
_PATHS = ("WORKSPACE", "SANDBOX_READ", "_DIR", "_FILE", "_BIN", "_PATH", "HOME")
_FREE_TEXT = (*_PATHS, "PASSWORD", "PHRASE", "FOOTER", "FOLDER", "_KEYCHAIN", "APPROVED_COMMANDS")
# `NAME="Ruiz, Ana" <ana@example.org>`, as a mail client copies it: to dotenv, text after a closing quote.
_ADDRESS_LINE = r'\s*+(?:export +)?(ALLOWED_SENDERS|MAIL_FROM|MAIL_ALIASES) *= *("[^"\n]*"[^#\n]*)\n?'


def read_text(path: Path) -> str:
    """Any file that the owner types. Editors on Windows add a byte-order mark."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_FILE_SIZE + 1)
    except UnicodeDecodeError:
        text = "\0"
    except OSError as error:
        raise SettingsError(f"cannot read {path}: {error.strerror}") from None
    if "\0" in text:  # UTF-16 with no byte-order mark decodes, with a NUL beside each letter
        raise SettingsError(f"{path} is not UTF-8 text: save it as UTF-8")
    if len(text) > MAX_FILE_SIZE:
        raise SettingsError(f"{path} is over the limit of {MAX_FILE_SIZE:,} characters")
    return text


def optional_text(path: Path) -> str:
    """Empty if there is no such file. A broken link is an error: its owner thinks that it is in force."""
    return read_text(path) if os.path.lexists(path) else ""


def read(path: Path) -> dict[str, str]:
    """Errors give the line and the name, never the value, which may be a secret."""
    values = {}
    for binding in parse_stream(io.StringIO(read_text(path))):
        source = binding.original.string  # starts with any blank lines above it
        if binding.error and (listed := re.fullmatch(_ADDRESS_LINE, source)):
            values[listed[1]] = listed[2].strip()
            continue
        if binding.error or (binding.key and binding.value is None):
            doubt = "write NAME=value, and close any quote"
        elif binding.key and binding.value is not None:
            values[binding.key] = binding.value
            doubt = _doubt(binding.key, source.partition("=")[2], binding.value, path.parent)
        else:
            continue
        if doubt:
            number = binding.original.line + source.removesuffix(source.lstrip()).count("\n")
            named = re.match(r"\s*(?:export\s+)?([A-Z_]+)\s*[=:]", source)
            raise SettingsError(f"{path}, line {number}{f', {named[1]}' if named else ''}: {doubt}")
    return values


def stored(path: Path) -> dict[str, str]:
    """As `read`, for a file that need not exist."""
    return read(path) if path.exists() else {}


def line(name: str, value: str) -> str:
    """The line that `read` turns back into exactly this value."""
    escaped = value.replace("\\", "\\\\").replace("'", "\\'")
    return f"{name}={value}\n" if re.fullmatch(r"[\w@.,:/+-]*", value) else f"{name}='{escaped}'\n"


def _doubt(name: str, typed: str, value: str, base: Path) -> str:
    if re.search(r"[\x00-\x08\x0a-\x1f]", value) or ("\t" in value and "\\t" in typed):
        return "the value runs past its line or holds an escape: close its quote, or use 'single quotes'"
    if typed.lstrip().startswith(("'", '"')):
        return ""
    if value.startswith(tuple("“”„‘’")) and value[1:].endswith(tuple("“”‘’")):
        return "the value is in curly quotes: use straight ones"
    if "#" not in typed:
        return ""
    if name.endswith(_FREE_TEXT) and re.search(r"\s#[^\s#]", re.split(r"\s#+\s", typed)[0]):
        return "is '#' part of the value? Quote the value, or put a space after '#' to start a comment"
    if (
        name.endswith(_PATHS)
        and typed.strip() != value
        and os.path.lexists(base / expand_home(typed.strip()))
    ):
        return "a path with that '#' in its name exists: quote the value"
    return ""
