"""Skills and subagents as plugins, the one form in which claude takes them without the settings around them.

Each is written anew from what `skills` kept, so claude parses nothing that a repository wrote but its prose.
"""

import json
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
    """Returns the plugins' folders. To the model a command is a skill, and in a manifest it needs no file."""
    shutil.rmtree(folder, ignore_errors=True)
    plugins = {skill.group: folder / skill.group for skill in skills}
    for group, plugin in plugins.items():
        for part in (".claude-plugin", "agents"):
            (plugin / part).mkdir(parents=True)
        commands = {}
        for skill in (skill for skill in skills if skill.group == group):
            text = _text(skill, redact)
            if skill.kind == "subagent":
                (plugin / f"agents/{skill.name}.md").write_text(text, "utf-8", "replace")
            else:
                commands[skill.name] = {"content": text}
        (plugin / ".claude-plugin/plugin.json").write_text(json.dumps({"name": group, "commands": commands}))
    return set(map(str, plugins.values()))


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
