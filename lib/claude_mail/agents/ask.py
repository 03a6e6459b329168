"""One turn of the desk's agent, whichever that is."""

from claude_mail.agents import claude, skills
from claude_mail.job import Job, Outcome, Supervisor


def ask(job: Job, supervisor: Supervisor, extra_rails: str = "") -> Outcome:
    job = skills.expanded(job, supervisor)
    if job.desk.agent == "codex":
        from claude_mail.agents import codex

        prompt = "\n\n".join(filter(None, (job.settings.redact(extra_rails), job.prompt)))
        return codex.run(job._replace(prompt=prompt), supervisor)
    return claude.run(job, supervisor, extra_rails)
