"""Other people's secrets: which files hold them, and which values of a project must not leave in a text."""

import io
import json
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from urllib.parse import quote, unquote

from dotenv.parser import parse_stream

from claude_mail.config import atomic
from claude_mail.config.settings import Settings
from claude_mail.policy import survey, tree
from claude_mail.records import Workspace

MAX_REMEMBERED = 2000  # values of one workspace
_ENV_FILE = (
    r"(?i)(?!.*[._-](example|sample|template|dist|defaults?)\b)(\.env([._~-].*|rc)?|.+\.env|\.dev\.vars)"
)
_KEY_FILE = (
    r"(?i)id_(rsa|dsa|ecdsa|ed25519)(_sk)?|.+\.(p8|p12|pfx|ppk|jks|keystore|kdbx)"
    r"|\.(netrc|npmrc|pypirc|pgpass|git-credentials)"
)
_LIKELY = (
    r"(?i)\.env|key|secret|credential|account|^id_|^.[^.]*$|\.(vars|pem|der|asc|p8|p12|pfx|ppk|jks|kdbx)$"
)
# With the start of a key below it: a page that only names the format is an ordinary file.
_KEY = (
    rb"PRIVATE KEY( BLOCK)?-----[\s\S]{0,200}?[A-Za-z0-9+/]{40}|\A\s*-----BEGIN [A-Z ]*PRIVATE KEY"
    rb"|\APuTTY-User-Key-File|AGE-SECRET-KEY-1\w{20}"
    rb"|\A\x30(\x82..|\x81.|.)\x02\x01[\x00\x01](\x02\x82|\x30.\x06|\x04[\x20\x30\x42])"  # DER
)
_SECRET_NAME = (
    r"(?i)secret|passw|passphrase|token|credential|mnemonic"
    r"|(^|_)(pass|pwd?|\w*key|auth|salt|pepper|pat|pin|cookie)\d*(_|$)|(^|_)(private|seed_phrase)$"
)
_NAME_OF_OTHER = (
    r"(?i)_(url|uri|host|port|file|path|dir|name|user(name)?|type|ttl|length|expir\w*|header|method|mode"
    r"|provider|domain|prefix|issuer|audience|scopes?|algorithm|region|backend|driver|strategy|endpoint"
    r"|limit|timeout|lifetime|age|size|count|version|ms|seconds|minutes|hours|days|e?mail|enabled)$"
)
# fmt: off
_ORDINARY = frozenset((
    "changeme", "default", "development", "disabled", "enabled", "example", "localhost", "optional",
    "password", "postgres", "production", "required", "secret", "staging", "testing",
))
# fmt: on
_ISSUED = r"([rs]k|whsec|gh[opsur]|github_pat|glpat|xox[a-z]|npm|hf)[_-]|AKIA|AIza"  # how tokens start
_SHORTEST = 6  # or 4, with letters and digits


def holds_secrets(path: str) -> bool:
    """Whether it is a .env file, a file of logins or a private key, by its name or by what it starts with."""
    if is_named_secret(os.path.basename(path)):
        return not os.path.isdir(path)  # a virtual environment is often called .env
    return bool(re.search(_KEY, tree.read(path, 64_000), re.DOTALL))


def is_named_secret(name: str) -> bool:
    return bool(re.fullmatch(_ENV_FILE, name) or re.fullmatch(_KEY_FILE, name))


def in_sight(folder: str, levels: int = -1) -> Iterator[str]:
    """The .env files and keys below it, among files with a likely name or closed to other users."""
    for entry in _files(folder, levels):
        if (re.search(_LIKELY, entry.name) or _is_closed(entry)) and holds_secrets(entry.path):
            yield entry.path


def in_system(folder: str) -> Iterator[str]:
    """In a service's settings a password has no set form, so all that is closed to other users counts."""
    for entry in _files(folder):
        likely = is_named_secret(entry.name) or entry.name.endswith(("key", ".pem"))
        if _is_closed(entry) or (likely and holds_secrets(entry.path)):
            yield from [entry.path] * os.access(entry.path, os.R_OK)


def _files(folder: str, levels: int = -1) -> Iterator[os.DirEntry[str]]:
    listings = tree.walk(folder, tree.is_tools, levels)
    return (entry for _, entries in listings for entry in entries if entry.is_file(follow_symlinks=False))


def _is_closed(entry: os.DirEntry[str]) -> bool:
    with suppress(OSError):
        facts = entry.stat(follow_symlinks=False)
        return bool(facts.st_size) and not facts.st_mode & stat.S_IROTH
    return False


def known(settings: Settings, variables: Mapping[str, str], *workspaces: Workspace) -> set[str]:
    """The secret values of those variables and workspaces."""
    values = {value for workspace in workspaces for value in remember(settings, workspace)}
    return values.union(_secret_values(variables.items()))


def redactor(settings: Settings, *workspaces: Workspace) -> Callable[[str], str]:
    """Hides our own secrets, and those of AGENT_ENV and of the workspaces' .env files, past ones too."""
    values = known(settings, settings.agent_env, *workspaces)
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
    tops = {os.path.realpath(top) for top in workspace}
    now = [value for top in tops for value in _secret_values(_variables(settings, top))]
    if new := [value for value in dict.fromkeys(now) if value not in earlier]:
        with suppress(OSError):  # a full disk must not keep the answer back
            file.parent.mkdir(0o700, parents=True, exist_ok=True)
            # The oldest stay, or a run could push the real ones out with made-up ones.
            atomic.write(file, json.dumps((earlier + new)[:MAX_REMEMBERED]).encode())
    return earlier + new


def _variables(settings: Settings, top: str) -> Iterator[tuple[str, str]]:
    """Those of its .env files and .npmrc, and its remotes, whose URLs may hold a token."""
    ours = set(map(str, settings.private_paths))
    gits = [f"{above}/.git" for above in Path(top).parents]
    for folder, names in survey.own_files(settings, top):
        for name in names:
            if name == ".git":
                gits.append(f"{folder}/.git")
            elif name == ".npmrc" or re.fullmatch(_ENV_FILE, name):
                path = os.path.realpath(f"{folder}/{name}")
                yield from () if path in ours else _assignments(path)
    for git in gits:
        config = tree.read(f"{git}/config", 1_000_000).decode(errors="replace")
        yield from (("", login) for login in re.findall(r"https?://[^/\s]+@", config))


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
    changes = len(re.findall(r"[A-Za-z](?=\d)|\d(?=[A-Za-z])|[a-z](?=[A-Z])", word))
    return changes >= 5 or bool(re.match(_ISSUED, word) or re.search(r"[^\W_]{24}", word))


def _is_worth_hiding(value: str) -> bool:
    refers = re.fullmatch(r"\$\{\w+\}|\$[A-Z_]+|(~|\.{0,2})(/[a-z_.-]+)+", value)  # to a variable or a file
    is_long = len(value) >= _SHORTEST or re.match(r"(?=.*\d)(?=.*[A-Za-z]).{4}", value)
    return bool(is_long) and value.lower() not in _ORDINARY and not refers
