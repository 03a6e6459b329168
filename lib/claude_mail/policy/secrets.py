"""Other people's secrets: which files hold them, and which values of a project must not leave in a text."""

import io
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from hashlib import sha256
from itertools import islice
from pathlib import Path
from urllib.parse import quote, unquote

from dotenv.parser import parse_stream

from claude_mail.config import atomic, places
from claude_mail.config.settings import Settings
from claude_mail.policy import tree
from claude_mail.records import Workspace

MAX_REMEMBERED = 2000  # values of one workspace
_ENV_FILE = (
    r"(?i)(?!.*[._-](example|sample|template|dist|defaults?)\b)(\.env([._~-].*|rc)?|.+\.env|\.dev\.vars)"
)
_KEY_FILE = (
    r"(?i)id_(rsa|dsa|ecdsa|ed25519)(_sk)?|.+\.(p8|p12|pfx|ppk|jks|keystore|kdbx)"
    r"|\.(netrc|npmrc|pypirc|pgpass|git-credentials)"
)
# With the start of a key below it: a page that only names the format is an ordinary file.
_KEY = (
    rb"PRIVATE KEY( BLOCK)?-----[\s\S]{0,200}?[A-Za-z0-9+/]{40}|\A\s*-----BEGIN [A-Z ]*PRIVATE KEY"
    rb"|\APuTTY-User-Key-File|AGE-SECRET-KEY-1\w{20}"
    rb"|\A\x30(\x82..|\x81.|.)\x02\x01[\x00\x01](\x02\x82|\x30.\x06|\x04[\x20\x30\x42])"  # DER
)
_SECRET_NAME = (
    r"(?i)secret|passw|passphrase|token|credential|(^|_)(pass|pwd?|\w*key|auth|salt|pat|pin)\d*(_|$)"
)
_NAME_OF_OTHER = (
    r"(?i)_(url|uri|host|port|file|path|dir|name|user|type|ttl|length|expir\w*|header|method|mode)$"
)
# fmt: off
_ORDINARY = frozenset((
    "changeme", "default", "development", "disabled", "enabled", "example", "localhost", "optional",
    "password", "postgres", "production", "required", "secret", "staging", "testing",
))
# fmt: on
_SHORTEST = 6
_MOST_FOLDERS = 20_000  # in which a workspace's .env files are looked for, the nearest first


def holds_secrets(path: str) -> bool:
    """Whether it is a .env file, a file of logins or a private key, by its name or by what it starts with."""
    if is_named_secret(os.path.basename(path)):
        return not os.path.isdir(path)  # a virtual environment is often called .env
    return bool(re.search(_KEY, tree.read(path, 64_000), re.DOTALL))


def is_named_secret(name: str) -> bool:
    return bool(re.fullmatch(_ENV_FILE, name) or re.fullmatch(_KEY_FILE, name))


def in_sight(folder: str, levels: int = -1) -> Iterator[str]:
    """The .env files and keys below it, at the cost of a listing: only a likely name is looked into."""
    for _, entries in tree.walk(folder, tree.is_tools, levels):
        for entry in entries:
            name = entry.name.lower()
            likely = ".env" in name or name.endswith((".vars", "key", ".pem")) or name.startswith("id_")
            if likely and not entry.is_symlink() and holds_secrets(entry.path):
                yield entry.path


def redactor(settings: Settings, *workspaces: Workspace) -> Callable[[str], str]:
    """Hides our own secrets, and those of AGENT_ENV and of the workspaces' .env files, past ones too."""
    values = {value for workspace in workspaces for value in remember(settings, workspace)}
    values.update(_secret_values(settings.agent_env.items()))
    spellings = {way for v in values for way in (v, quote(v, safe=""), json.dumps(v)[1:-1])}
    longest_first = sorted(spellings, key=len, reverse=True)

    def redact(text: str) -> str:
        text = settings.redact(text)
        for secret in longest_first:
            text = text.replace(secret, "[hidden]")
        return text

    return redact


def remember(settings: Settings, workspace: Workspace) -> list[str]:
    """Call it before a run's first change, which may remove a value. Returns all that are known."""
    file = settings.layout.secrets / sha256(os.fsencode(workspace.source)).hexdigest()[:16]
    earlier: list[str] = []
    with suppress(OSError, ValueError):
        earlier = json.loads(file.read_bytes())
    private = set(map(str, (*settings.private_paths, *places.hidden_paths())))
    files = (path for top in set(workspace) for path in _env_files(top, private))
    now = [value for path in files for value in _secret_values(_assignments(path))]
    if new := [value for value in dict.fromkeys(now) if value not in earlier]:
        with suppress(OSError):  # a full disk must not keep the answer back
            file.parent.mkdir(0o700, parents=True, exist_ok=True)
            # The oldest stay, or a run could push the real ones out with made-up ones.
            atomic.write(file, json.dumps((earlier + new)[:MAX_REMEMBERED]).encode())
    return earlier + new


def _env_files(top: Path, private: set[str]) -> Iterator[str]:
    folders = tree.walk(str(top), lambda folder: folder in private or tree.is_tools(folder))
    for _, entries in islice(folders, _MOST_FOLDERS):
        for entry in entries:
            if (".env" in entry.name or ".vars" in entry.name) and re.fullmatch(_ENV_FILE, entry.name):
                yield from {os.path.realpath(entry.path)} - private


def _assignments(path: str) -> Iterable[tuple[str, str]]:
    bindings = parse_stream(io.StringIO(tree.read(path, 1_000_000).decode("utf-8-sig", "replace")))
    return [(binding.key, binding.value) for binding in bindings if binding.key and binding.value]


def _secret_values(variables: Iterable[tuple[str, str]]) -> Iterator[str]:
    for name, value in variables:
        value = value.strip()
        found = [word for word in re.findall(r"[\w+=-]{20,}", value) if _looks_random(word)]
        for password in re.findall(r"://[^/\s:@]*:([^\s/]+)@", value):
            found += [password, unquote(password)]
        found += re.findall(r"(?i)[?&; ](?:password|pwd|secret|token|\w*key)=([^&;\s]+)", value)
        if re.search(_SECRET_NAME, name) and not re.search(_NAME_OF_OTHER, name):
            found += [value, *(line for line in value.split() if len(line) >= 20)]
        yield from filter(_is_worth_hiding, found)


def _looks_random(word: str) -> bool:
    """A token changes between letters and digits, or between cases, far more often than a name does."""
    return len(re.findall(r"[A-Za-z](?=\d)|\d(?=[A-Za-z])|[a-z](?=[A-Z])", word)) >= 5


def _is_worth_hiding(value: str) -> bool:
    refers = re.fullmatch(r"\$\{\w+\}|\$[A-Z_]+|(~|\.{0,2})(/[a-z_.-]+)+", value)  # to a variable or a file
    return len(value) >= _SHORTEST and value.lower() not in _ORDINARY and not refers
