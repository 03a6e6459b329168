"""The OS keychain. It may put up a dialog, which nobody answers for a scheduled job."""

import threading
from concurrent.futures import Future

import keyring
import keyring.errors

from claude_mail.errors import SettingsError
from claude_mail.text import one_line

SERVICE = "claude-mail"
PATIENCE = 30  # seconds: enough for a person who is there to type their password


def read(setting: str, account: str) -> str:
    answer: Future[str | None] = Future()

    def ask() -> None:
        try:
            answer.set_result(keyring.get_password(SERVICE, account))
        except Exception as error:  # each backend has failures of its own
            answer.set_exception(error)

    threading.Thread(target=ask, daemon=True).start()  # the call cannot be cancelled, only left behind
    try:
        value = answer.result(PATIENCE)
    except TimeoutError:
        raise SettingsError(
            f"{setting}: the keychain gave no answer in {PATIENCE} s. It is locked, or asks again because "
            "Python was updated: run `claude-mail doctor` at this machine's screen, and choose Always Allow"
        ) from None
    except Exception as error:
        raise SettingsError(f"{setting}: cannot open the keychain: {one_line(str(error))}") from None
    if value is None:
        raise SettingsError(f"{setting}: the keychain has no {SERVICE} item {account}")
    return value


def write(account: str, secret: str) -> None:
    try:
        keyring.set_password(SERVICE, account, secret)
    except keyring.errors.KeyringError as error:
        raise SettingsError(f"cannot write to the keychain, so leave out --keychain: {error}") from None
