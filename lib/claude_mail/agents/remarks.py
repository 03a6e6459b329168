"""Which of an agent's messages are its answer.

A model often explains beside a tool call, and ends with "Done." So its earlier messages are mailed too,
unless they only announce its next step. In doubt one is kept: a stray note costs less than a lost finding.
"""

import re
from collections.abc import Sequence

NOTHING_TO_REPORT = "NOTHING_TO_REPORT"
TOO_LARGE = "The answer was too large to mail: over 10 MB. Reply to ask for less, or for it as a file."
_LONGEST_NOTE = 240  # bytes, which weigh the scripts more evenly than characters do
_SHORTEST_FINDING = 24
_SENTENCE = r"(?<=[.!?…])\s+|(?<=[。！？])|\n+"
_FILLER = r"(?:ok(?:ay)?|good|great|perfect|excellent|alright|right|now|next|first|then|finally|so)\b[\s,—-]*"
_ANNOUNCEMENT = (
    rf"(?i)(?:{_FILLER})*(?:$|[.!]$|let(?: me|['’]s| us)\b(?! know)|i(?:['’]ll| will| need to| should)\b"
    r"|i(?:['’]m| am) (?:going to|now)\b|time to\b|(?:on )?to the\b"
    r"|(?:(?:re-?)?(?:check|look|read|runn|search|test|try|verify|inspect|open|fix|add|updat|writ|edit|creat"
    r"|build|start|commit+|apply|install|explor|investigat|examin|work)ing)\b"
    r"(?!.*\b(?:is|are|was|were|fails?|failed|shows?|showed|takes|would|will|because|gives|causes?)\b)"
    r"|(?:lass mich|ich (?:schaue|prüfe|werde)|je vais|voy a|déjame|vou|vado a|ik ga|сейчас|давайте)\b"
    r"|让我|我来|我先|まず)|.*(?:[:：…]|\.\.\.)$"
)


def answer(remarks: Sequence[str], last: str) -> str:
    """Of one turn. `remarks` are the main agent's messages in order, with or without the `last`."""
    last = last.strip()
    if last == NOTHING_TO_REPORT:
        return last
    earlier = [remark for remark in dict.fromkeys(map(str.strip, remarks)) if remark not in last]
    least = _SHORTEST_FINDING if _size(last) >= _SHORTEST_FINDING else 1
    kept = [remark for remark in earlier if _size(remark) > _LONGEST_NOTE or _substance(remark) >= least]
    return "\n\n".join(filter(None, [*kept, last])) or "".join(earlier[-1:])


def joined(answers: Sequence[str]) -> str:
    """Of the turns of one run."""
    distinct = list(dict.fromkeys(filter(None, answers)))
    return "\n\n".join([each for each in distinct if each != NOTHING_TO_REPORT] or distinct)


def _substance(remark: str) -> int:
    sentences = map(str.strip, re.split(_SENTENCE, remark))
    return sum(_size(sentence) for sentence in sentences if not re.match(_ANNOUNCEMENT, sentence))


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))
