"""How a run of claude ended, in words that its sender can act on."""

import re
import signal
from typing import Any

from claude_mail.job import Ending

OLDEST = (2, 1, 248)  # before it, `@file` in a mail is inlined with no permission check
TESTED = (2, 1, 358)
TOO_OLD = "claude is too old to enforce the rails. Run `claude update` on that machine."
_ENDING_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGKILL, signal.SIGTERM)
_LOG_IN = (
    "claude is logged out. On that machine, run `claude` and /login, "
    "or put a token from `claude setup-token` in CLAUDE_CODE_OAUTH_TOKEN."
)
_LIMIT = r"(?i)(hit|reached) your .{0,40}limit|(usage|hour|weekly) limit reached"
# Unlike a rate limit, these do not pass within minutes, and perhaps never.
_ALLOWANCE = r"(?i)\bcredits?\b|extra usage|\bquota\b|(usage|spend\w*|monthly|daily) (limit|cap)|your plan"
_NO_NETWORK = (
    r"(?i)unable to connect|connection (error|refused|closed|dropped|lost)|can.t reach|request timed out"
    r"|fetch failed|overloaded|API Error: (5\d\d|429)|\bE(CONN[A-Z]+|NOTFOUND|AI_AGAIN|TIMEDOUT|NETUNREACH)\b"
)


def too_old(version: str, least: tuple[int, ...] = OLDEST) -> bool:
    found = re.search(r"(\d{1,9})\.(\d{1,9})\.(\d{1,9})", version)
    return found is not None and tuple(map(int, found.groups())) < least


def failed(result: dict[str, Any]) -> bool:
    """An API error has the subtype "success"."""
    return not result or bool(result.get("is_error")) or str(result.get("subtype")).startswith("error")


def words_of(result: dict[str, Any]) -> str:
    errors = result.get("errors")
    return str(result.get("result") or " ".join(map(str, errors if isinstance(errors, list) else ())))


def explain(result: dict[str, Any], said: str, kind: str, limited: bool, code: int) -> tuple[Ending, str]:
    """Of a failed run. `kind` is the last error that claude named, and `limited` says a limit refused it."""
    status, subtype, reason = (result.get(key) for key in ("api_error_status", "subtype", "terminal_reason"))

    if "No conversation found" in said:
        return Ending.NO_SESSION, "claude no longer has this thread's session."
    if not result and re.search("unknown option|option '--permission-mode.* is invalid", said):
        return Ending.LOGGED_OUT, TOO_OLD
    if kind == "billing_error" or re.search("(?i)credit balance", said):
        return Ending.LOGGED_OUT, f"claude's account cannot pay for the run. It said: {said}"
    if kind == "authentication_failed" or status == 401 or re.search("(?i)not logged in|run /login", said):
        return Ending.LOGGED_OUT, f"{_LOG_IN} It said: {said}"
    if limited or re.search(_LIMIT, said) or (status in (400, 429) and re.search(_ALLOWANCE, said)):
        return Ending.LIMITED, f"claude has reached a usage limit. It said: {said}"
    if reason in ("prompt_too_long", "blocking_limit") or re.search("(?i)prompt is too long", said):
        return Ending.FAILED, "This is more than claude can read at once. Send less, in a new thread."
    if subtype == "error_max_turns":
        return Ending.FAILED, "claude reached its limit of turns before it finished. Reply to let it go on."
    if subtype == "error_max_budget_usd":
        return Ending.FAILED, "claude reached its budget before it finished. Reply to let it go on."
    down = isinstance(status, int) and (status in (408, 429) or status >= 500)
    if down or kind in ("rate_limit", "server_error") or re.search(_NO_NETWORK, said):
        return Ending.OUTAGE, f"claude could not get through to its API. It said: {said}"
    signalled = not result and (-code if code < 0 else code - 128) in _ENDING_SIGNALS
    if signalled or reason in ("aborted_tools", "aborted_streaming"):
        return Ending.KILLED, "Something else on that machine ended claude before it finished."
    how = "failed" if result else f"failed with exit status {code}" if code else "ended without an answer"
    return Ending.FAILED, f"claude {how}." + (f" It said: {said}" if said else "")
