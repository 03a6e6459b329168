"""Doctor's look at the owner's latest mail: where it went, and what each lock makes of it."""

from collections.abc import Iterator

from claude_mail.config import providers
from claude_mail.config.settings import Settings
from claude_mail.gate.verdict import Fate
from claude_mail.journal import requests
from claude_mail.journal.db import Journal
from claude_mail.mail import folder
from claude_mail.mail.headers import Head
from claude_mail.mail.imap import SEEN, Imap, Stored
from claude_mail.poll.check import verdict_of
from claude_mail.service import retry
from claude_mail.service.diagnosis import FAIL, NOTE, OK, Finding

_CHECK = "latest mail"
_CANDIDATES = 20  # the server's FROM search also matches names and longer addresses
# Within these, mail never crosses the border at which it would be signed and stamped.
_NO_PROOF_INSIDE = {
    "gmail": "Gmail does not sign mail from an account to itself or to its aliases",
    "microsoft": "Microsoft 365 does not sign mail within one tenant",
    "proton": "Proton does not sign mail between Proton accounts",
    "purelymail": "Purelymail gives no proof of the sender between its own accounts",
}


def examine(settings: Settings, imap: Imap) -> Iterator[Finding]:
    """`imap` has the bot's folder open, read-only."""
    mail = _newest(settings, imap)
    findings = list(_locks(settings, imap, mail)) if mail else []
    if (junk := imap.special("Junk")) and junk != settings.folder:
        imap.open(junk, readonly=True)
        if (junked := _newest(settings, imap)) and (not mail or junked.arrived >= mail.arrived):
            cure = f"move it to {settings.folder}, and tell the provider never to junk {settings.owner}"
            findings = [Finding(_CHECK, FAIL, f"it went to {junk} (uid {junked.uid})", cure)]
    yield from findings or [
        Finding(_CHECK, NOTE, f"none from {settings.owner} yet", "send one, with the phrase in its subject")
    ]


def _newest(settings: Settings, imap: Imap) -> Stored | None:
    uids = folder.search(imap, folder.key("FROM", settings.owner)) if imap.exists else []
    mails = imap.headers(sorted(uids[:_CANDIDATES]))
    return max((m for m in mails if settings.owner in Head(m.raw).addresses("from")), default=None)


def _locks(settings: Settings, imap: Imap, mail: Stored) -> Iterator[Finding]:
    verdict = verdict_of(settings, imap, mail)
    with Journal(settings, create=False) as journal:
        ignored = mail.uid in retry.ignored(journal, imap)
        # A mail that was taken is bound to look like a replay of itself.
        taken = requests.from_uid(journal, imap.uidvalidity, mail.uid) or (SEEN in mail.flags and not ignored)
    failed = [c for c in verdict.checks if c.ok is False and not (c.lock == "replay" and taken)]
    if verdict.fate is Fate.DEFER:
        yield Finding(_CHECK, NOTE, f"uid {mail.uid} has to wait: {verdict.reason}")
    elif robot := next((check for check in failed if check.lock == "automatic"), None):
        yield Finding(_CHECK, NOTE, f"uid {mail.uid} is no request, but {robot.detail}")
    elif failed:
        for check in failed:
            detail = f"uid {mail.uid} fails the {check.lock} lock: {check.detail}"
            yield Finding(_CHECK, FAIL, detail, _cure(settings, check.lock, mail.uid))
    elif verdict.fate is not Fate.PASS and verdict.lock != "replay":
        yield Finding(_CHECK, NOTE, f"uid {mail.uid} is not taken as a request: {verdict.reason}")
    elif ignored and SEEN in mail.flags:
        detail = f"uid {mail.uid} was ignored, but would pass every lock now"
        yield Finding(_CHECK, NOTE, detail, f"run `claude-mail retry {mail.uid}`")
    else:
        yield Finding(_CHECK, OK, f"uid {mail.uid} passes every lock ({verdict.trust.evidence})")


def _cure(settings: Settings, lock: str, uid: int) -> str:
    """The gate's reasons name their own cures. This adds what comes after."""
    if lock not in ("allowlist", "auth", "recipient"):
        return "then write a new mail, or reply to the welcome"
    ours, theirs = settings.provider.name, providers.by_address(settings.owner).name
    if lock == "auth" and ours in _NO_PROOF_INSIDE and theirs in (ours, "other"):
        return (
            f"{_NO_PROOF_INSIDE[ours]}: if this is such a mail, move the bot to another provider or use PGP"
        )
    return f"then write again; after a change of settings, `claude-mail retry {uid}` is enough"
