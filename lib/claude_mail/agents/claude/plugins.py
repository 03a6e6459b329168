"""Skills and subagents as plugins, the one form in which claude takes them without the settings around them.

Each is written anew from what `skills` kept, so claude parses nothing that a repository wrote but its prose.
"""

import json
import os
import re
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from claude_mail.agents.skills import Skill

SETTINGS = {"disableAllHooks": True, "disableSkillShellExecution": True, "disableBundledSkills": True}
# claude inlines the file that `@path` names, and asks nobody. An argument can end in a space, or be empty.
_MENTION = r"(\$\w+|(?<![A-Za-z0-9`\\]))@"
_ESCAPED = "(Above, a backslash before an at sign is not part of the text. Read any file that is named so.)"


def write(skills: Sequence[Skill], folder: Path, redact: Callable[[str], str]) -> set[str]:
    """Returns the plugins' folders. To the model a command is a skill, and its single file loads sooner."""
    shutil.rmtree(folder, ignore_errors=True)
    parts = [f"{folder}/{s.group}/{'agents' if s.kind == 'subagent' else 'commands'}" for s in skills]
    for part in set(parts):
        os.makedirs(part)
    for part, skill in zip(parts, skills, strict=True):
        with open(f"{part}/{skill.name}.md", "wb", buffering=0) as file:
            file.write(_text(skill, redact).encode(errors="replace"))
    return set(map(os.path.dirname, parts))


def _text(skill: Skill, redact: Callable[[str], str]) -> str:
    fields = {"name": skill.name} | {key: redact(value) for key, value in skill.fields.items()}
    lines = [f"{key}: {_scalar(value)}" for key, value in fields.items()]
    body = redact(skill.body)
    body, escaped = re.subn(_MENTION, r"\1\\@", body) if "@" in body else (body, 0)
    return "\n".join(["---", *lines, "---", body, _ESCAPED * bool(escaped)])


def _scalar(value: str) -> str:
    if re.fullmatch("(?i)true|false|[0-9]{1,6}", value):
        return value.lower()
    return json.dumps(re.sub("-{3,}", "--", value))  # three would end the front matter
