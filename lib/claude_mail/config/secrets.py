"""Secrets: from the environment or settings file, a command, a 0600 file or the OS keychain.

Each is fetched on first use, so a pass that finds no mail never asks for more than the password.
"""

import os
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path

from claude_mail.config.envfile import read_text
from claude_mail.config.values import path
from claude_mail.errors import SettingsError
from claude_mail.text import one_line

NAMES = (
    "MAIL_PASSWORD",
    "SMTP_PASSWORD",
    "FALLBACK_SMTP_PASSWORD",
    "SECRET_PHRASE",
    "CLAUDE_CODE_OAUTH_TOKEN",
)
COMMAND_TIMEOUT = 60


def sources(name: str) -> tuple[str, ...]:
    """The settings that can give this secret."""
    return name, f"{name}_COMMAND", f"{name}_FILE", f"{name}_KEYCHAIN"


class Secret:
    """True when the owner has set it. Only `reveal` gives its value."""

    def __init__(self, name: str, values: Mapping[str, str], base: Path) -> None:
        self.name = name
        given = [source for source in sources(name) if values.get(source)]
        if len(given) > 1:
            raise SettingsError(f"{' and '.join(given)} are both set: keep one")
        self.source = given[0] if given else ""
        self._setting = values.get(self.source, "")
        self._base = base
        self._path = values.get("AGENT_PATH", "")
        self._value: str | None = None

    def __bool__(self) -> bool:
        return bool(self.source)

    @property
    def file(self) -> Path | None:
        return path(self.source, self._setting, self._base) if self.source.endswith("_FILE") else None

    def reveal(self, fresh: bool = False) -> str:
        if fresh or self._value is None:
            self._value = self._fetch()
            if self and not self._value:
                raise SettingsError(f"{self.source} gave an empty secret")
        return self._value

    def _fetch(self) -> str:
        if self.file:
            text = read_text(self.file)
            if self.file.stat().st_mode & 0o077:
                raise SettingsError(f"{self.source}: others can read {self.file}; run chmod 600 on it")
            return _first_line(text)
        if self.source.endswith("_COMMAND"):
            return self._from_command()
        if self.source.endswith("_KEYCHAIN"):
            return self._from_keychain()
        # Google shows an app password in four groups, and copying it brings no-break spaces along.
        grouped = re.fullmatch(r"[a-z]{4}(\s[a-z]{4}){3}", self._setting)
        return " ".join(self._setting.split()) if grouped else self._setting

    def _from_command(self) -> str:
        try:
            done = subprocess.run(
                self._setting,
                shell=True,
                cwd=self._base if self._base.is_dir() else None,  # as for every relative path
                env={**os.environ, "PATH": f"{self._path}:{os.environ.get('PATH', os.defpath)}".lstrip(":")},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=COMMAND_TIMEOUT,
            )
        except subprocess.TimeoutExpired:
            raise SettingsError(f"{self.source} gave no answer in {COMMAND_TIMEOUT} s") from None
        if done.returncode:
            said = one_line(done.stderr, 200) or "run it by hand to see why"
            raise SettingsError(f"{self.source} exited with {done.returncode}: {said}")
        return _first_line(done.stdout)

    def _from_keychain(self) -> str:
        from claude_mail.config import keychain  # keyring takes as long to load as a whole empty pass

        return keychain.read(self.source, self._setting)


def _first_line(text: str) -> str:
    """`pass show` prints notes below the secret."""
    return text.partition("\n")[0]
