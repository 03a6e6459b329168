"""The skills, commands and subagents of the owner and the projects, and `/NAME` as a mail's first line.

A command is a skill with no folder of its own. Of the front matter we keep what describes, and drop what
would allow or start something: hooks, allowed tools, MCP servers, permission modes.
"""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from claude_mail.agents.instructions import Instructions, Place, markdown_below
from claude_mail.job import Job, Supervisor
from claude_mail.policy.paths import Reach, inside

MAX_LOADED = 1000
# fmt: off
_KEPT = (
    "description", "when_to_use", "argument-hint", "arguments", "disable-model-invocation", "user-invocable",
    "model", "effort", "context", "agent", "tools", "disallowedTools", "skills", "maxTurns",
)
# fmt: on
_FRONT = r"(?s)\s*---[ \t]*\n(.*?\n)??---[ \t]*(?:\n|\Z)"
_FIELD = r"(?m)^([\w-]+) *:(.*(?:\n(?:[ \t-].*|(?=\n)))*)"
_FIRST_LINE = r"[\s\ufeff\u200b]*+/(\S+)(.*)"
_OWN_SKILL = r"(?:~|\$HOME|\$\{HOME\})/\.claude/skills/([\w.-]+)"
_RUN_FIRST = "[Not run yet. Run this as any other command, and use its output here:]"


class Skill(NamedTuple):
    kind: str  # "skill", "command" or "subagent"
    name: str  # a safe name for a file
    aliases: tuple[str, ...]
    path: str
    folder: str  # that holds it, with links resolved
    place: Place
    fields: dict[str, str]
    body: str  # with each !`command` turned into a request to run it

    @property
    def group(self) -> str:
        return "project" if self.place.project else "owner"


def load(instructions: Instructions) -> list[Skill]:
    """In order of precedence. Where two repositories use one name, the second's starts with its own."""
    found: dict[tuple[str, bool, str], Skill] = {}
    for place in instructions.places:
        for skill in _of_place(place, instructions):
            for name in (skill.name, _safe(f"{os.path.basename(place.project)}-{skill.name}")):
                key = (skill.group, skill.kind == "subagent", name.lower())
                if found.setdefault(key, skill._replace(name=name)).place.project == place.project:
                    break
            if len(found) >= MAX_LOADED:
                return list(found.values())
    return list(found.values())


def for_model(instructions: Instructions) -> list[Skill]:
    """Each with those of the files that it names with `@` which the model could not open by itself."""
    reach, found = instructions.reach, []
    for skill in load(instructions):
        if skill.fields.get("disable-model-invocation", "").lower() == "true":
            continue
        named = () if inside(skill.path, reach.workspace) else _imports(skill, instructions)
        closed = [text for path, text in named if not reach.readable(instructions.resolved(path))]
        found.append(skill._replace(body="\n\n".join([skill.body, *closed])) if closed else skill)
    return found


def names(job: Job, supervisor: Supervisor) -> list[str]:
    """What this sender can type after a slash."""
    return sorted({skill.name for skill in _typable(Instructions(job, supervisor, Reach(job)))})


def expanded(job: Job, supervisor: Supervisor) -> Job:
    """With the instructions and the model of the command that the mail's first line names, if any."""
    if not (line := re.match(_FIRST_LINE, job.text)):
        return job
    instructions, typed = Instructions(job, supervisor, Reach(job)), line[1].lower()
    for skill in _typable(instructions):
        known = [name.lower() for name in (skill.name, *skill.aliases)]
        if typed in known or typed.removeprefix(f"{skill.group}:") in known:
            parts = [
                f"The mail below starts with /{skill.name}. Carry out that {skill.kind}, which reads:",
                f"<instructions>\n{_filled(skill, line[2].strip(), job)}\n</instructions>",
                *(text for _, text in _imports(skill, instructions)),
            ]
            parts.append(instructions.warning())
            prompt = "\n\n".join([*map(job.settings.redact, filter(None, parts)), job.prompt])
            return job._replace(prompt=prompt, desk=job.desk._replace(model=_model(skill, job)))
    return job


def _imports(skill: Skill, instructions: Instructions) -> Iterator[tuple[str, str]]:
    """Found before any arguments go in, so that the mail's text can name none."""
    seen: set[str] = set()
    beside = [os.path.dirname(skill.path)] * (skill.kind == "skill")
    for folder in (skill.place.project or instructions.reach.workspace, *beside):
        for path, content in instructions.imports(skill.path, skill.body, folder, seen):
            yield path, f"It includes {path}:\n\n<file>\n{content}\n</file>"


def _model(skill: Skill, job: Job) -> str:
    """The command's, unless `/model` has chosen one for the thread."""
    named, usual = skill.fields.get("model", ""), job.settings.desk(job.desk.name)
    fits = job.desk.agent == "claude" and named != "inherit" and re.fullmatch(r"\w[!-~]{0,199}", named)
    return named if fits and usual and usual.model == job.desk.model else job.desk.model


def _typable(instructions: Instructions) -> list[Skill]:
    skills = (skill for skill in load(instructions) if skill.kind != "subagent")
    return [skill for skill in skills if skill.fields.get("user-invocable", "").lower() != "false"]


def _filled(skill: Skill, arguments: str, job: Job) -> str:
    """As claude does it: `$0` is the first argument."""
    words = arguments.split()
    with suppress(ValueError):  # an apostrophe
        words = shlex.split(re.sub("[“”]", '"', arguments))
    values = dict(
        zip(re.findall(r"\w+", skill.fields.get("arguments", "")), [*words, *[""] * 99], strict=False)
    )
    values |= {key: word for at, word in enumerate(words) for key in (str(at), f"ARGUMENTS[{at}]")}
    values |= {
        "ARGUMENTS": arguments,
        "{CLAUDE_PROJECT_DIR}": skill.place.project or str(job.workspace.path),
        "{CLAUDE_SESSION_ID}": job.session,
    }
    placeholder = r"(?<!\\)\$(ARGUMENTS\[\d+\]|\{\w+\}|\w+)"
    return re.sub(placeholder, lambda found: values.get(found[1], found[0]), skill.body).strip()


def _of_place(place: Place, instructions: Instructions) -> Iterator[Skill]:
    for kind, path, name in _candidates(place.folder):
        if (content := instructions.read(path)) is None:
            continue
        folder = instructions.resolved(os.path.dirname(path))
        open_to_runs = place.project or not folder.startswith(place.folder)
        if kind == "skill" and open_to_runs and instructions.withholds_below(folder):
            continue
        front = re.match(_FRONT, content)
        fields = {key: _value(text) for key, text in re.findall(_FIELD, front[1] or "")} if front else {}
        body = content[front.end() :] if front else content
        if "!" in body:
            body = re.sub(r"!(?<!\S!)(?=`[^`])", f"{_RUN_FIRST} ", body)
            body = body.replace("```!", f"{_RUN_FIRST}\n```sh")
        if not place.project and ("~" in body or "$" in body):
            body = re.sub(_OWN_SKILL, lambda found: _unlinked(found, place, instructions), body)
        body = body.replace("${CLAUDE_SKILL_DIR}", folder)
        if kind == "skill":
            body = f"Base directory for this skill: {folder}\n\n{body}"
        own = fields.get("name", "")
        yield Skill(
            kind,
            _safe(own if kind == "subagent" and own else name),
            (own, name, name.rpartition(":")[2]),
            path,
            folder,
            place,
            {key: fields[key] for key in _KEPT if fields.get(key)},
            body,
        )


def _unlinked(found: re.Match[str], place: Place, instructions: Instructions) -> str:
    """Commands see a skill's folder, but not a link that leads there from the hidden `~/.claude`."""
    folder = instructions.resolved(os.path.normpath(f"{place.folder}/skills/{found[1]}"))
    return found[0] if folder == f"{instructions.reach.home}/.claude/skills/{found[1]}" else folder


def _candidates(folder: str) -> Iterator[tuple[str, str, str]]:
    with suppress(OSError):
        for name in sorted(os.listdir(f"{folder}/skills")):
            yield "skill", f"{folder}/skills/{name}/SKILL.md", name
    for kind, part in (("command", f"{folder}/commands"), ("subagent", f"{folder}/agents")):
        for path in markdown_below(part):
            yield kind, path, path[len(part) + 1 : -len(".md")].replace("/", ":")


def _value(text: str) -> str:
    """As one line. claude takes front matter that is not YAML, such as `argument-hint: [day] [team]`."""
    lines = [line.strip() for line in text.strip().splitlines()]
    if text.lstrip(" ").startswith("\n") and all(line.startswith("- ") for line in filter(None, lines)):
        return ", ".join(line[2:].strip("\"' ") for line in filter(None, lines))
    value = " ".join(filter(None, lines))
    if value.startswith(("|", ">")):
        return value.partition(" ")[2]
    if value.startswith("[") and re.fullmatch(r"""\[[\w\s,"'():*-]*\]""", value):
        return re.sub(r"""[]["']""", "", value)
    return value[1:-1] if value[:1] == value[-1:] in ('"', "'") else value


def _safe(name: str) -> str:
    return re.sub(r"[^\w.-]+", "-", name).strip(".-")[:60] or "unnamed"
