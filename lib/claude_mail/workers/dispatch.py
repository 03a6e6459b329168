"""Which worker takes a job, and who carries out an approved action."""

from typing import TYPE_CHECKING

from claude_mail.config.settings import Settings
from claude_mail.workers.job import Action, Job, Outcome, Supervisor

if TYPE_CHECKING:
    from claude_mail.workers.approved import Done


def warm_up() -> None:
    from claude_mail.workers import claude  # noqa: F401


def work(job: Job, supervisor: Supervisor) -> Outcome:
    if job.desk.agent == "codex":
        from claude_mail.workers import codex

        return codex.run(job, supervisor)
    from claude_mail.workers import claude

    return claude.run(job, supervisor)


def refresh(action: Action, settings: Settings) -> Action:
    from claude_mail.workers import approved

    return approved.refresh(action, settings)


def carry_out(action: Action, job: Job, supervisor: Supervisor) -> "Done":
    from claude_mail.workers import approved

    return approved.carry_out(action, job, supervisor)
