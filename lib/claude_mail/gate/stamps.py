"""The provider's stamp: the Authentication-Results that our own mail server wrote (RFC 8601).

Anyone can write that field. So the id comes from the settings, never from the mail, and only the
topmost stamp is read, undecoded.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import authres

from claude_mail.config.desks import matches
from claude_mail.config.providers import PROVIDERS
from claude_mail.config.settings import Settings
from claude_mail.mail.headers import Head
from claude_mail.text import one_line

_MAX_STAMP_CHARS = 16 * 1024
_FIELD = "authentication-results"
_NO_DMARC_VERDICT = ("none", "bestguesspass", "unknown")  # the last is Yahoo's word for no record
_QUOTED = r'"(?:[^"\\]|\\.)*+"'


class Stamp(NamedTuple):
    ok: bool
    evidence: str
    server: str = ""


class _Field(NamedTuple):
    server: str
    clauses: list[tuple[str, str]]  # a method, and all that the field says of it


def read(head: Head, settings: Settings) -> Stamp:
    """Whether our provider vouches for the From domain."""
    if not head.all(_FIELD):
        return Stamp(False, "there is no stamp from the provider")
    fields = list(_own_fields(head, _trusted_ids(settings.stamp_ids)))
    if not fields:
        return Stamp(False, _login_only(head) or _why_not_believed(settings))
    server, domain = fields[0].server, head.sender.partition("@")[2]
    clauses = [clause for field in fields for clause in field.clauses]
    dmarc = [_result(text, "from") for method, text in clauses if method == "dmarc"]
    if dmarc == [("pass", domain)]:
        return Stamp(True, f"the provider's stamp ({server}) says dmarc=pass for {domain}", server)
    if len(dmarc) > 1 or (dmarc and dmarc[0][0] not in _NO_DMARC_VERDICT):
        said = " and ".join(f"dmarc={result} for {about or 'no domain'}" for result, about in dmarc[:2])
        return Stamp(False, f"the provider's stamp says {one_line(said, 200)}")
    if any(_result(text, "d", "i") == ("pass", domain) for method, text in clauses if method == "dkim"):
        return Stamp(True, f"the provider's stamp ({server}) says dkim=pass for {domain}", server)
    return Stamp(False, _login_only(head) or f"the provider's stamp has no DMARC or DKIM pass for {domain}")


def _trusted_ids(configured: tuple[str, ...]) -> list[str]:
    """One of a provider's many ids, such as dmarc.icloud.com, stands for them all."""
    families = [name for provider in PROVIDERS.values() for name in provider.stamp_ids.split() if "*" in name]
    ids = list(configured)
    for name in configured:
        ids += [family for family in families if matches(name, [family]) or family.endswith(f"*.{name}")]
    return ids


def _own_fields(head: Head, ids: list[str]) -> Iterator[_Field]:
    """From the top, for as long as the fields can only be our provider's."""
    provider, reported = "", set[str]()
    for name, value in head.fields:
        # A server of one's own may report on anything or nothing, so only its hop shows where it ends.
        if name == "received" and reported and not provider:
            return
        if name != _FIELD:
            continue
        field = _split(value)
        methods = {method for method, _ in field.clauses}
        may_repeat = {"dkim"} if provider and "dmarc" not in reported else set()  # once for each signature
        if not matches(field.server, ids) or methods & (reported - may_repeat):
            return
        yield field
        provider = next(
            (p.name for p in PROVIDERS.values() if matches(field.server, p.stamp_ids.split())), ""
        )
        reported |= methods
        if not methods or methods & {"auth", "none"} or methods >= {"dkim", "spf"}:
            return
        if _is_complete(provider, reported):
            return


def _is_complete(provider: str, reported: set[str]) -> bool:
    if provider == "icloud":  # it writes DMARC, DKIM and SPF, in that order
        return "dmarc" in reported and bool(reported & {"dkim", "spf"})
    if provider == "proton":  # in any order
        return reported >= {"dmarc", "dkim"}
    return "dmarc" in reported or provider not in ("", "fastmail")  # the others write one field


def _split(value: str) -> _Field:
    """A field that cannot be read has no server."""
    first, *rest = (" ".join(clause.lower().split()) for clause in _without_free_text(value).split(";"))
    if "=" in first:  # only Microsoft leaves out its id
        first, rest = PROVIDERS["microsoft"].stamp_ids, [first, *rest]
    clauses = [(re.split("[ =/]", clause, maxsplit=1)[0], clause) for clause in rest if clause]
    return _Field(first.partition(" ")[0], clauses)


def _without_free_text(value: str) -> str:
    """Comments and quoted strings echo the sender's words, and authres raises on many genuine ones."""
    if len(value) > _MAX_STAMP_CHARS:
        return ""
    kept: list[str] = []
    depth = at = 0
    outside, inside = re.compile(rf'\\.|{_QUOTED}|[^\\"()]++|.'), re.compile(r'\\.|[^\\"()]++|.')
    address = re.compile(rf"({_QUOTED})(?:\.|\S{{64}}|[^\s@]*+@)")  # the 64 keeps it linear
    while found := (inside if depth else outside).match(value, at):
        token, start, at = found[0], at, found.end()
        if token == "(":
            # It parts a result from what follows, but must not cut a value short.
            kept += [" "] * bool(not depth and kept and re.search(r"(?:^|;)\s*+\w++=\w++$", kept[-1]))
            depth += 1
        elif depth:
            # An echoed address such as "a) dmarc=pass ("@x leaves it open where its comment ends.
            if (echo := address.match(value, start)) and re.search("[()]", echo[1]):
                return ""
            depth -= token == ")"
        elif token in ('"', ")"):
            return ""
        else:
            plain = re.fullmatch(r'"[\w.@<>+-]+"', token)
            kept.append(token[1:-1] if plain else "-" if token[0] in '"\\' else token)
    return "" if depth else re.sub("[<>]", "", "".join(kept))


def _result(clause: str, *properties: str) -> tuple[str, str]:
    """The result, and the domain in the first of these `header.` properties that the clause has."""
    clause = re.sub(r"(?<= )(?:smtp|policy)\.[\w.-]++=\S*+", "", clause)  # it raises on an IPv6 address
    try:
        [found] = authres.AuthenticationResultsHeader.parse_value(f"stamp; {clause}").results
    except (authres.AuthResError, ValueError):
        return "unreadable", ""
    for name in properties:
        if values := [item.value for item in found.properties if (item.type, item.name) == ("header", name)]:
            return found.result, (values[0] or "").rpartition("@")[2] if len(values) == 1 else ""
    return found.result, ""


def _why_not_believed(settings: Settings) -> str:
    if settings.stamp_ids:
        return f"the topmost stamp is not a readable one by {' or '.join(settings.stamp_ids)}"
    usual = settings.provider.stamp_ids or "its id"  # never the id in the mail, which a forger would choose
    return f"no stamp is believed (if your provider stamps all mail, set TRUSTED_AUTHSERV_ID to {usual})"


def _login_only(head: Head) -> str:
    if not any(method == "auth" for method, _ in _split(head.get(_FIELD)).clauses):
        return ""
    return (
        "the stamp has only auth=pass, which shows that somebody logged in at the bot's provider but not "
        "who, as mail inside one provider often does"
    )
