"""The commands folder: signing a command, and taking only those that the owner's key vouches for.

Each file is read once, and the bytes that were checked are the bytes that are used. No verdict outlives
its Shelf, so a key that was revoked, removed or has expired is noticed at the next run.
"""

import hashlib
import os
import re
import stat
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import NamedTuple

from claude_mail.config import atomic
from claude_mail.config.settings import Settings
from claude_mail.config.values import hint
from claude_mail.errors import Problem
from claude_mail.gate import pgp
from claude_mail.pipelines import statement
from claude_mail.pipelines.command import NAME, Command

MAX_YAML = 200_000
MAX_FILE = 20_000_000
_AT_ONCE = 8  # gpg processes


class Signed(NamedTuple):
    command: Command
    files: Mapping[str, bytes]  # the scripts that its `run` names
    digest: str  # covers the name, the YAML and those files


class Shelf:
    def __init__(self, settings: Settings) -> None:
        self.folder = settings.home / "commands"
        self._key = settings.owner_pgp_key
        self._verdicts: dict[str, Signed | Problem] = {}
        self._listing = sorted(os.listdir(self.folder)) if self.folder.is_dir() else []
        self.names = [file[:-5] for file in self._listing if file.endswith(".yaml") and file[0] != "."]

    def name_of(self, typed: str) -> str:
        """Phones capitalise, and shells complete a name to its file's."""
        bare = typed.removesuffix(".yaml")
        alike = [name for name in self.names if name.casefold() == bare.casefold()]
        return alike[0] if len(alike) == 1 else bare

    def get(self, name: str) -> Signed:
        verdict = self.verdicts([name])[name]
        if isinstance(verdict, Problem):
            raise verdict
        return verdict

    def verdicts(self, names: Iterable[str]) -> dict[str, Signed | Problem]:
        """Side by side, since nearly all of the time is gpg's."""
        wanted = list(dict.fromkeys(names))
        new = [name for name in wanted if name not in self._verdicts]
        shares = [new[at::_AT_ONCE] for at in range(min(len(new), _AT_ONCE))]
        helpers = [threading.Thread(target=self._judge, args=(share,)) for share in shares[1:]]
        for helper in helpers:
            helper.start()
        self._judge(shares[0] if shares else [])
        for helper in helpers:
            helper.join()
        return {name: self._verdicts[name] for name in wanted}

    def draft(self, name: str) -> tuple[Command, dict[str, bytes]]:
        """The command as its files stand now, signed or not, and those files."""
        from claude_mail.pipelines import source  # a run reads no YAML, so it need not load the parser

        with _about(name):
            self._require(name)
            data = self._read(f"{name}.yaml", MAX_YAML)
        command = source.read(name, data)
        beside = {os.path.normpath(word) for word in command.run if not os.path.isabs(word)}
        scripts = [f for f in sorted(beside) if not f.startswith("..") and os.path.isfile(self.folder / f)]
        with _about(name):
            return command, {file: self._read(file) for file in scripts} | {f"{name}.yaml": data}

    def sign(self, command: Command, files: Mapping[str, bytes]) -> None:
        self.require_key()
        text = statement.write(command, {file: _digest(data) for file, data in files.items()})
        signature = pgp.sign(text, self._key)
        if not (verdict := pgp.verify(text, signature, self._key)).ok:
            raise Problem(f"the new signature of `{command.name}` does not hold: {verdict.problem}")
        atomic.write(self.folder / f"{command.name}.sig", text + signature, mode=0o644)

    def require_key(self) -> None:
        if not self._key:
            raise Problem("OWNER_PGP_KEY is not set: give it a fingerprint from `gpg --list-secret-keys`")

    def _judge(self, names: Iterable[str]) -> None:
        for name in names:
            try:
                with _about(name):
                    self._verdicts[name] = self._verified(name)
            except Problem as problem:
                self._verdicts[name] = problem

    def _verified(self, name: str) -> Signed:
        self._require(name)
        cure = f"read it, then run `claude-mail commands sign {name}`"
        if f"{name}.sig" not in self._listing:
            raise Problem(f"is unsigned: {cure}")
        if not self._key:
            raise Problem("cannot be verified: OWNER_PGP_KEY is not set")
        text, signature = statement.split(self._read(f"{name}.sig"))
        if not (verdict := pgp.verify(text, signature, self._key)).ok:
            raise Problem(f"has no good signature: {verdict.problem}")
        command, digests = statement.read(text)
        if command.name != name:
            raise Problem(f"was renamed, for it was signed as `{command.name}`: {cure}")
        files = {file: self._read(file) for file in digests}
        if edited := [file for file, data in files.items() if _digest(data) != digests[file]]:
            raise Problem(f"was edited after it was signed ({', '.join(edited)}): {cure}")
        scripts = {os.path.normpath(word) for word in command.run}
        return Signed(command, {file: files[file] for file in files.keys() & scripts}, _digest(text))

    def _require(self, name: str) -> None:
        if name not in self.names:
            if misnamed := [f for f in self._listing if f.lower() in (f"{name}.yml", f"{name}.yaml.txt")]:
                raise Problem(f"is not a command: rename {misnamed[0]} to {name}.yaml")
            known = f": there are {', '.join(self.names[:50])}" if self.names else f": {self.folder} has none"
            raise Problem(f"is not a command{hint(name[:80], self.names) or known}")
        if not re.fullmatch(NAME, name):
            raise Problem("cannot be a command's name: use letters, digits and hyphens, and no space")

    def _read(self, file: str, limit: int = MAX_FILE) -> bytes:
        with suppress(OSError):
            if stat.S_ISREG((self.folder / file).stat().st_mode):  # opening a pipe would wait for ever
                with (self.folder / file).open("rb") as content:
                    if os.fstat(content.fileno()).st_size > limit:
                        raise Problem(f"has a file, {file}, that is over the limit of {limit:,} bytes")
                    return content.read()
        raise Problem(f"needs {file}, which cannot be read as a file")


@contextmanager
def _about(name: str) -> Iterator[None]:
    """Makes the command the subject of any complaint."""
    try:
        yield
    except (pgp.NoGpg, OSError) as error:
        raise Problem(f"`{name[:80]}` cannot be verified: {error}") from None
    except Problem as problem:
        raise Problem(f"`{name[:80]}` {problem}") from None


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
