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
from claude_mail.policy.paths import real

SETTINGS = {"disableAllHooks": True, "disableSkillShellExecution": True, "disableBundledSkills": True}
# claude inlines the file that `@path` names, and asks nobody. An argument can end in a space, or be empty.
_MENTION = r"(\$\w+|(?<![A-Za-z0-9`\\]))@"
_ESCAPED = "(Above, a backslash before an at sign is not part of the text. Read any file that is named so.)"


def write(skills: Sequence[Skill], folder: Path, redact: Callable[[str], str]) -> list[Path]:
    """`folder` must be one that the run can read and cannot write."""
    shutil.rmtree(folder, ignore_errors=True)
    for skill in skills:
        part = f"agents/{skill.name}.md" if skill.kind == "subagent" else f"skills/{skill.name}/SKILL.md"
        file = folder / skill.group / part
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(_text(skill, redact), "utf-8", "replace")
        if skill.kind == "skill":  # whoever follows these links does so under the policy
            original = real(os.path.dirname(skill.path))
            for name in os.listdir(original):
                if name[0] != "." and name.lower() != "skill.md":
                    os.symlink(f"{original}/{name}", f"{file.parent}/{name}")
    return [folder / group for group in sorted({skill.group for skill in skills})]


def _text(skill: Skill, redact: Callable[[str], str]) -> str:
    fields = {"name": skill.name} | skill.fields
    lines = [f"{key}: {_scalar(redact(value))}" for key, value in fields.items()]
    body, escaped = re.subn(_MENTION, r"\1\\@", redact(skill.body))
    return "\n".join(["---", *lines, "---", body, _ESCAPED * bool(escaped)])


def _scalar(value: str) -> str:
    if re.fullmatch("(?i)true|false|[0-9]{1,6}", value):
        return value.lower()
    return json.dumps(re.sub("-{3,}", "--", value))  # three would end the front matter
