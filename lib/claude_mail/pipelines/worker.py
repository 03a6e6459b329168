"""The pipeline worker: a line of calls and its input in, an outcome out. No stage starts unless all can."""

import re
from collections.abc import Sequence

from claude_mail import process
from claude_mail.errors import Problem
from claude_mail.job import Ending, Job, Outcome, Supervisor
from claude_mail.mail.text.signoffs import without_signature
from claude_mail.pipelines import line, plan, program
from claude_mail.pipelines.command import Call
from claude_mail.pipelines.plan import Plan
from claude_mail.pipelines.progress import Progress
from claude_mail.pipelines.runner import Runner
from claude_mail.pipelines.shelf import Shelf

_CUT = r"\n\[The text goes on: all [0-9,]+ characters are in whole-mail\.txt\.\]\n"  # as the pass marks it


def run(typed: str, below: str, job: Job, supervisor: Supervisor) -> Outcome:
    """For `/run`: `typed` is the rest of that line, and `below` the rest of the mail."""
    progress = Progress(job.scratch, job.again)
    if job.again and job.resume and not progress.facts:
        return Outcome(Ending.NO_SESSION)  # only the pass can tell "not begun" from "its record is lost"
    try:
        return execute(typed, input_of(below), job, supervisor, progress)
    except Problem as problem:
        return refusal(problem, supervisor)


def execute(
    typed: str, text: str, job: Job, supervisor: Supervisor, progress: Progress, checked: Plan | None = None
) -> Outcome:
    """Starts the pipeline, or goes on with it. The outcome's text is Markdown for the reply."""
    begun = "stage 1" in progress.facts
    try:
        checked = checked or prepare(line.parse(typed), job)
        if progress.facts.get("seal", checked.seal) != checked.seal:
            raise Problem("its commands were changed meanwhile")
    except Problem as problem:
        return refusal(problem, supervisor, begun)
    progress.save({"seal": checked.seal})
    runner = Runner(checked, job, supervisor, progress)
    outcome = runner.run(text)
    if outcome.ending is not Ending.DONE:
        return outcome
    if begun:
        note = "The pipeline went on after a break. No stage that had finished was run again."
        outcome = outcome._replace(notes=(*outcome.notes, note))
    shown = _shown(outcome.text, runner.verbatim)
    return outcome._replace(text=shown or f"`{checked.line}` ran, with no output.", silent=not shown)


def prepare(calls: Sequence[Call], job: Job) -> Plan:
    checked = plan.check(Shelf(job.settings), calls)
    search = process.environment(job.settings)["PATH"]
    for stage in checked.stages:
        if stage.command.run:
            program.locate(stage, job, search)
    return checked


def input_of(mail_text: str) -> str:
    """Whole lines, without the blank ones around them or what the mail client added."""
    if "whole-mail.txt" in mail_text and re.search(_CUT, mail_text):
        raise Problem("the mail is too long to be a pipeline's input: send less")
    if not mail_text.strip():
        return ""
    text = without_signature("\n" + mail_text.replace("\r\n", "\n"))
    start = text.rfind("\n", 0, len(text) - len(text.lstrip())) + 1
    return text and f"{text[start:]}\n"


def refusal(problem: Problem, supervisor: Supervisor, begun: bool = False) -> Outcome:
    supervisor.record("stage", f"refused: {problem}")
    lead = "The pipeline had begun before a break, and cannot go on" if begun else "Nothing was run"
    return Outcome(Ending.FAILED, f"{lead}: {problem}.")


def _shown(text: str, verbatim: bool) -> str:
    """A program's columns and asterisks would not survive being read as Markdown."""
    text = text.rstrip().lstrip("\n")
    if verbatim and "\n" not in text:
        text = text.strip()  # a Mac's `wc` pads its number
    layout = r"(?m)[\\`*~<\t]|\]\(|\b_|_\b|  |^(?:[-+=#>|: ]|[0-9]+[.)])"
    return program.fenced(text) if verbatim and re.search(layout, text) else text
