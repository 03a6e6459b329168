"""check: what a pass would make of each new mail."""

from argparse import Namespace

from claude_mail.cli.output import Result, paint, plain, progress, table
from claude_mail.cli.parser import load_settings
from claude_mail.poll.check import MAX_SHOWN, as_seen, check
from claude_mail.text import one_line

_FATES = {
    "PASS": ("will run", "green"),
    "IGNORE": ("ignored", "red"),
    "DEFER": ("deferred", "yellow"),
    "LEAVE": ("left unread", "yellow"),
}
_MARKS = {True: paint("pass", "green"), False: paint("FAIL", "red"), None: paint("-", "dim")}


def run_check(args: Namespace) -> Result:
    settings = load_settings(args)
    with progress(f"Reading {settings.address}"):
        mails = check(settings)
    data, blocks = [], []
    for uid, sender, subject, verdict in (as_seen(settings, mail) for mail in mails):
        fate, trust, desk = verdict.fate.name, verdict.trust, verdict.desk and verdict.desk.name
        about = {
            "uid": uid,
            "from": sender,
            "subject": subject,
            "verdict": fate.lower(),
            "desk": desk or None,
        }
        why = {"lock": verdict.lock, "reason": verdict.reason, "checks": verdict.checks, "trust": trust}
        data.append(plain(about | why))
        rows = [("", _MARKS[check.ok], check.lock, check.detail) for check in verdict.checks]
        rows.append(("", "", "trust", trust.summary))
        title = f"{uid}  {paint(*_FATES[fate])}  {one_line(sender, 80)}  {one_line(subject, 80)}"
        blocks.append(f"{title}{f'  (desk {desk})' if desk else ''}\n{table(rows)}")
    if len(mails) == MAX_SHOWN:
        blocks.append(f"These are the newest {MAX_SHOWN}; `list --unread` shows all.")
    return Result(
        data, "\n\n".join(blocks) or f"Logged in as {settings.address}. No new mail in {settings.folder}."
    )
