"""The warning that a gateway puts above a mail from outside: above the sender's words, or our quoted ones."""

import re

from claude_mail.mail.text import client_phrases

_LONGEST = 1000
_MOST_NAMES = 2  # such as the employer's


def has_banner(text: str) -> bool:
    return bool(re.search(client_phrases.GATEWAY_BANNER, " ".join(text.lower().split())))


def without_banner(text: str) -> str:
    """Without its sentences. One that has other words too may be the sender's, and stays."""
    if not has_banner(text):
        return text
    sentences = re.split(r"(?<=[.!:\]])\s+|\n\n", text)
    return "\n".join(sentence for sentence in sentences if not _is_warning(sentence))


def below_banner(lines: list[str]) -> list[str]:
    """From the first paragraph that is more than a banner."""
    at = 0
    for end, line in enumerate(lines[:20]):
        if not line.strip():
            text = "\n".join(lines[at:end])
            if len(text) > _LONGEST or re.search(r"\w", without_banner(text)):
                break
            at = end + 1
    return lines[at:] if has_banner(" ".join(lines[:at])) else lines


def _is_warning(sentence: str) -> bool:
    if not has_banner(sentence):
        return False
    bare = re.sub(r"\S*(?:@|://)\S*", " ", sentence[:_LONGEST])
    named = rf"(?<=outside )(?:(?:of|the) )*(?:[A-Z]\S* ?){{1,{_MOST_NAMES}}}"
    return set(re.findall(r"\w+", re.sub(named, " ", bare).lower())) <= set(
        client_phrases.BANNER_WORDS.split()
    )
