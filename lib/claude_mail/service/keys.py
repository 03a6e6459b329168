"""doctor's checks of what rests on the keyring: contacts' pinned keys, and signed commands."""

from collections.abc import Iterator
from contextlib import suppress

from claude_mail.config.settings import Settings
from claude_mail.errors import Problem
from claude_mail.gate import pgp
from claude_mail.pipelines.shelf import Shelf
from claude_mail.service.diagnosis import FAIL, NOTE, OK, Finding
from claude_mail.text import count

_RENEW = "have it extended, then `gpg --import` it again"


def keys(settings: Settings) -> Iterator[Finding]:
    pinned = [contact for contact in settings.contacts if contact.pgp_key]
    faults = [(contact, fault) for contact in pinned if (fault := _fault(contact.pgp_key))]
    for contact, (what, cure) in faults:
        yield Finding("keys", FAIL, f"the pgp_key of {contact.address}, {contact.pgp_key}, {what}", cure)
    if pinned and not faults:
        yield Finding("keys", OK, f"{count(len(pinned), 'pinned key')} in the keyring and in force")


def _fault(key: str) -> tuple[str, str] | None:
    """What is wrong, and its cure. `key` may be a subkey's. The fields are in GnuPG's doc/DETAILS."""
    rows = pgp.listing(key)
    own = next((rows[at - 1] for at, row in enumerate(rows) if row[0] == "fpr" and row[9] == key), None)
    if own is None:
        return "is not in the keyring", "`gpg --import` its public key, or export the right GNUPGHOME"
    if "r" in (rows[0][1], own[1]):
        return "is revoked", "pin a new one with `claude-mail contacts add ADDRESS --pgp-key FINGERPRINT`"
    if "e" in (rows[0][1], own[1]):
        return "has expired", _RENEW
    if "S" not in rows[0][11]:
        return "has no signing subkey in force", _RENEW
    return None


def commands(settings: Settings) -> Iterator[Finding]:
    shelf = Shelf(settings)
    faults = {name: v for name, v in shelf.verdicts(shelf.names).items() if isinstance(v, Problem)}
    for name, fault in faults.items():  # one that was never signed may be work in progress
        yield Finding("commands", FAIL if (shelf.folder / f"{name}.sig").exists() else NOTE, str(fault))
    if good := len(shelf.names) - len(faults):
        yield Finding("commands", OK, f"{count(good, 'command')} with a good signature")


def variables(settings: Settings) -> set[str]:
    """Those that commands take from the settings file, whether or not they are signed yet."""
    shelf, names = Shelf(settings), set[str]()
    for name in shelf.names:
        with suppress(Problem):
            names.update(shelf.draft(name)[0].env)
    return names
