"""The dotenv file, read strictly: a line that could mean two things is an error, never a guess."""

import io
import re
from pathlib import Path

from dotenv.parser import parse_stream

from claude_mail.errors import SettingsError

MAX_FILE_BYTES = 1_000_000


def read_text(path: Path) -> str:
    """Any file that the owner types. Editors on Windows add a byte-order mark."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise SettingsError(f"{path} is over the limit of {MAX_FILE_BYTES:,} bytes")
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise SettingsError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except OSError as error:
        raise SettingsError(f"cannot read {path}: {error.strerror}") from None


def read(path: Path) -> dict[str, str]:
    """Errors give the line and the name, never the value, which may be a secret."""
    values = {}
    for binding in parse_stream(io.StringIO(read_text(path))):
        source = binding.original.string
        line = binding.original.line + source[: len(source) - len(source.lstrip())].count("\n")
        named = re.match(r"\s*(?:export\s+)?(\w+)\s*[=:]", source)
        where = f"{path}, line {line}" + (f", {named[1]}" if named else "")
        if binding.error or (binding.key and binding.value is None):
            raise SettingsError(f"{where}: write NAME=value, and close any quote")
        if binding.key and binding.value is not None:
            if doubt := _doubt(source.partition("=")[2].strip(), binding.value):
                raise SettingsError(f"{where}: {doubt}")
            values[binding.key] = binding.value
    return values


def line(name: str, value: str) -> str:
    """The line that `read` turns back into exactly this value."""
    escaped = value.replace("\\", "\\\\").replace("'", "\\'")
    return f"{name}={value}\n" if re.fullmatch(r"[\w@.,:/+-]*", value) else f"{name}='{escaped}'\n"


def _doubt(typed: str, value: str) -> str:
    if re.search(r"[\x00-\x08\x0a-\x1f]", value) or ("\t" in value and "\\t" in typed):
        return "the value runs past its line or holds an escape: close its quote, or use 'single quotes'"
    if typed[:1] in ("'", '"'):
        return ""
    if re.fullmatch("[“”„‘’].*[“”‘’]", value):
        return "the value is in curly quotes: use straight ones"
    if re.match(r"\s+#[^\s#]", typed.removeprefix(value)):
        return "is '#' part of the value? Quote the value, or put a space after '#' to start a comment"
    return ""
