"""A line of calls, checked whole before any of it runs: every signature, every argument, and no cycle."""

import hashlib
import json
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from claude_mail.errors import Problem
from claude_mail.pipelines import line
from claude_mail.pipelines.command import Call, Command, fill
from claude_mail.pipelines.shelf import Shelf, Signed

MAX_STEPS = 100


class Step(NamedTuple):
    signed: Signed
    values: Mapping[str, str]
    inner: Sequence["Step"]  # of a named pipeline

    @property
    def command(self) -> Command:
        return self.signed.command

    @property
    def call(self) -> str:
        return line.spell(self.command.name, self.values)

    @property
    def effect(self) -> str:
        command = self.command
        if command.run:
            given = f", given {', '.join(command.env)}" if command.env else ""
            return f"runs {shlex.join(fill(word, self.values) for word in command.run)}{given}"
        if command.prompt:
            return f"asks the agent: {fill(command.prompt, self.values)}"
        return f"is {' | '.join(step.call for step in self.inner)}"


class Plan(NamedTuple):
    steps: Sequence[Step]

    @property
    def line(self) -> str:
        return " | ".join(step.call for step in self.steps)

    @property
    def stages(self) -> list[Step]:
        """The programs and agents, in the order in which they run."""
        return [step for step in _walk(self.steps) if not step.inner]

    @property
    def attended(self) -> list[str]:
        """The programs that a model may not start on its own."""
        commands = (stage.command for stage in self.stages)
        return list(dict.fromkeys(c.name for c in commands if c.run and not c.unattended))

    @property
    def seal(self) -> str:
        every = [(step.signed.digest, step.values) for step in _walk(self.steps)]
        return hashlib.sha256(json.dumps(every).encode()).hexdigest()


def check(shelf: Shelf, calls: Sequence[Call]) -> Plan:
    """Raises a Problem that names the command at fault."""
    room = MAX_STEPS

    def expand(calls: Sequence[Call], values: Mapping[str, str], above: tuple[str, ...]) -> list[Step]:
        nonlocal room
        room -= len(calls)
        if room < 0:
            raise Problem(f"the pipeline has more than {MAX_STEPS} steps")
        names = [shelf.name_of(call.name) for call in calls]
        if refusals := [str(v) for v in shelf.verdicts(names).values() if isinstance(v, Problem)]:
            raise Problem("; ".join(refusals))
        steps = []
        for name, call in zip(names, calls, strict=True):
            if name in above:
                raise Problem(f"`{name}` is in a cycle: {' > '.join([*above, name])}")
            signed = shelf.get(name)
            own = signed.command.bind([(key, fill(word, values)) for key, word in call.words])
            steps.append(Step(signed, own, expand(signed.command.pipeline, own, (*above, name))))
        return steps

    return Plan(expand(calls, {}, ()))


def check_command(shelf: Shelf, name: str) -> Plan:
    """With no caller to give its arguments, a made-up value stands for each that is needed."""
    needed = [arg for arg in shelf.get(name).command.args if arg.default is None]
    words = [(a.name, a.choices[0] if a.choices else "true" if a.type == "boolean" else "1") for a in needed]
    return check(shelf, [Call(name, words)])


def _walk(steps: Sequence[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        yield from _walk(step.inner)
