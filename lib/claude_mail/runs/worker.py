"""Which worker takes a job, and who carries out an approved action."""

import re

from claude_mail.agents.ask import ask
from claude_mail.job import Job, Outcome, Supervisor
from claude_mail.policy import approved
from claude_mail.policy.approved import Done
from claude_mail.records import Action

_RUN = r"(?i)[\s\ufeff\u200b]*+/run(?!\S)(.*)"


def work(job: Job, supervisor: Supervisor) -> Outcome:
    if job.desk.kind != "work":
        return ask(job, supervisor)
    if order := re.match(_RUN, job.text):
        from claude_mail.pipelines import worker

        return worker.run(order[1], job.text[order.end() :], job, supervisor)
    if (job.settings.home / "commands").is_dir():
        from claude_mail.pipelines import planner

        return planner.work(job, supervisor)
    return ask(job, supervisor)


def refresh(action: Action, job: Job, supervisor: Supervisor) -> Action:
    if action.kind == "pipeline":
        from claude_mail.pipelines import planner

        return planner.refresh(action, job.settings)
    return approved.refresh(action, job, supervisor)


def carry_out(action: Action, job: Job, supervisor: Supervisor) -> Done:
    if action.kind == "pipeline":
        from claude_mail.pipelines import planner

        return planner.carry_out(action, job, supervisor)
    return approved.carry_out(action, job, supervisor)
