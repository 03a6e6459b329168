"""The claude worker, and the only module that knows claude's command line.

claude is told to ask us about every tool call, and to load none of the user's or a project's settings,
hooks or MCP servers. No mode of ours is passed on as a mode of its own: those skip the question.
"""

import json
import re
from contextlib import suppress
from typing import NamedTuple

from claude_mail import process
from claude_mail.agents import rails, remarks, skills, takeover
from claude_mail.agents.claude import endings, mcp_config, own_tools, plugins, profile
from claude_mail.agents.claude.confinement import settings_for
from claude_mail.agents.claude.conversation import Conversation
from claude_mail.agents.claude.steering import Steering
from claude_mail.agents.instructions import Instructions
from claude_mail.config.settings import Settings
from claude_mail.errors import Problem
from claude_mail.job import Ending, Job, Outcome, Supervisor
from claude_mail.logs import log
from claude_mail.policy import sandbox
from claude_mail.policy.decide import READING_TOOLS, TOOLS, Policy
from claude_mail.policy.paths import Reach
from claude_mail.text import Redactor, one_line

_SWITCHES = {
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",  # one would keep claude alive after its answer
    "CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR": "1",  # so that we know where each command runs
    "CLAUDE_CODE_DISABLE_CLAUDE_MDS": "1",  # the rails quote them, under our rules for reading
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",  # one thread's notes would reach another's sender
    # claude would run `git status` outside the sandbox, and so any program that a repository names.
    "CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS": "1",
    **sandbox.git_environment({"core.fsmonitor": "false"}),
    "SHLVL": "2",  # or bash takes claude's socket for a remote login, and fails to read ~/.bashrc each time
    "CLAUDE_MAIL_AGENT": "poller",
}
_RETRIES = {"CLAUDE_CODE_MAX_RETRIES": "3"}  # the pass waits out a longer outage, with no process left up


class Probe(NamedTuple):
    path: str  # empty if claude was not found
    version: str
    too_old: bool
    logged_in: bool
    sandbox_problem: str


def probe(settings: Settings) -> Probe:
    """For doctor and the demo. A run asks none of this."""
    login = profile.login(settings)
    env = _environment(settings, login)
    path = process.find(settings.claude_bin, settings)
    if not path:
        return Probe("", "", False, False, sandbox.trial(settings))
    found = re.search(rb"\d+\.\d+\.\d+", process.ask([path, "--version"], env, 30).stdout)
    version = found[0].decode() if found else ""
    old = endings.too_old(version)  # and would take `auth status` for a prompt
    if not old and endings.too_old(version, endings.TESTED):  # it may still lack our newest option
        old = b"--system-prompt-snapshot" not in process.ask([path, "--help"], env, 30).stdout
    logged_in = not old and not process.ask([path, "auth", "status"], env, 30).code
    if logged_in and (helper := login.settings.get("apiKeyHelper")):  # to claude, naming one is enough
        key = process.ask(["/bin/sh", "-c", helper], env, 30)
        logged_in = not key.code and bool(key.stdout.strip())
    return Probe(path, version, old, logged_in, sandbox.trial(settings))


def run(job: Job, supervisor: Supervisor, extra_rails: str = "") -> Outcome:
    """Never raises. `extra_rails` is one more section of the rails."""
    try:
        return _Run(job, supervisor, extra_rails).outcome()
    except Exception as error:
        if not isinstance(error, Problem | OSError):
            log.debug("the claude worker failed", exc_info=True)
        text = f"claude could not be run: {error}"
        with suppress(Problem):  # fetching a secret may be what failed
            text = job.settings.redact(text)
        return Outcome(Ending.FAILED, one_line(text), session=job.session if job.resume else "")


class _Run:
    def __init__(self, job: Job, supervisor: Supervisor, extra_rails: str) -> None:
        for folder in (job.scratch, job.files, job.outbox):
            folder.mkdir(0o700, parents=True, exist_ok=True)
        job.workspace.path.mkdir(parents=True, exist_ok=True)
        self._job, self._supervisor, self._extra_rails = job, supervisor, extra_rails
        self._program = process.find(job.settings.claude_bin, job.settings)
        self._login = profile.login(job.settings)
        self._reach = Reach(job)
        self._sandbox = sandbox.Sandbox(job, self._reach, supervisor)
        self._policy = Policy(job, supervisor, self._reach, self._sandbox)

    def outcome(self) -> Outcome:
        job, settings = self._job, self._job.settings
        if not self._program:
            cure = "Install Claude Code on that machine, or set CLAUDE_BIN to its path."
            text = f"claude was not found (as {settings.claude_bin}). {cure}"
            return Outcome(Ending.LOGGED_OUT, text, session=job.session if job.resume else "")
        if job.by_owner and (fault := profile.fault(settings)):
            self._supervisor.note(f"{fault}.")
        try:
            talk, child = self._converse()
        finally:
            if self._policy.has_turn:
                self._sandbox.tidy()
        if talk.changing:
            self._supervisor.after_change()
        ending, text = self._ending(talk, child)
        session = "" if ending is Ending.NO_SESSION else talk.session or job.session
        resets_at = talk.limit.get("resetsAt")
        return Outcome(
            ending,
            self._redact(text).encode(errors="replace").decode(),  # JSON can spell half a character
            child.clock.seconds,
            session,
            talk.cost,
            tuple(self._supervisor.held),
            len(self._policy.approved),
            self._sandbox.notes,
            resets_at if isinstance(resets_at, int | float) else 0.0,
            takeover.command("claude", job.workspace.path, session),
        )

    def _converse(self) -> tuple[Conversation, process.Child]:
        """Starts claude again only where it has done nothing, and each cause can arise only once."""
        job, resume = self._job, self._job.resume
        while True:
            env = _environment(job.settings, self._login) | _SWITCHES
            env["CLAUDE_ENV_FILE"] = str(self._sandbox.write_exports())
            steering = Steering(job, self._supervisor, resume)
            with process.Child(
                self._command_line(resume),
                cwd=job.workspace.path,
                env=env,
                scratch=job.scratch,
                halt=self._supervisor.halt,
                timeout=job.timeout,
            ) as child:
                talk = Conversation(child, job, self._supervisor, self._policy)
                talk.hold(job.prompt, steering)
            stderr = child.stderr.decode(errors="replace")
            refused = child.code > 0 and endings.failed(talk.result) and not child.stopped
            if refused and not resume and re.search("(?i)session.*already in use", stderr):
                resume = True
            elif refused and self._sandbox.mode == "sandbox" and re.search("(?i)sandbox required", stderr):
                self._sandbox.give_up(f"claude could not start it ({one_line(stderr, 200)})")
            else:
                return talk, child

    def _ending(self, talk: Conversation, child: process.Child) -> tuple[Ending, str]:
        if talk.too_old:
            return Ending.LOGGED_OUT, endings.TOO_OLD
        answer = talk.last_words if self._job.stage else remarks.joined(talk.answers)
        declined = self._job.desk.kind == "answer" and (
            not talk.last_words or rails.DECLINE in answer.lower()
        )
        if not endings.failed(talk.result):
            return (Ending.DECLINED, "") if declined else (Ending.DONE, answer)
        if child.stopped:
            ending, text = child.stopped, self._job.why_stopped("claude", child.stopped)
        else:
            stderr = child.stderr.decode(errors="replace")
            said = one_line(self._redact(endings.words_of(talk.result)) or self._redact(stderr)[-500:])
            ending, text = endings.explain(talk.result, said, talk.error_kind, bool(talk.limit), child.code)
        if answer and not declined:  # it was a correction's turn that ended badly
            text += f"\n\nBefore your later mail, claude had answered:\n\n{answer}"
        return ending, text

    def _redact(self, text: str) -> str:
        return Redactor(self._login.secrets.values())(self._job.settings.redact(text))

    def _settings(self, with_plugins: bool) -> str:
        """As JSON or, since anyone on the machine can read a command line, in a file if it names a login."""
        given = settings_for(self._job, self._reach, self._sandbox, self._program)
        given |= plugins.SETTINGS if with_plugins else {}
        if "sandbox" in given:
            hidden = given["sandbox"]["credentials"]["envVars"]
            denials = ({"name": name, "mode": "deny"} for name in self._login.secrets)
            hidden += [denial for denial in denials if denial not in hidden]
        if not self._login.settings:
            return json.dumps(given)
        (self._job.scratch / "settings.json").write_text(json.dumps(self._login.settings | given))
        return str(self._job.scratch / "settings.json")

    def _command_line(self, resume: bool) -> list[str]:
        job, answers = self._job, self._job.desk.kind == "answer"
        instructions = Instructions(job, self._supervisor, self._reach)
        loaded = skills.for_model(instructions)
        tools = READING_TOOLS if answers else (*TOOLS, "Skill") if loaded else TOOLS
        told = rails.text(job, self._sandbox.mode, self._extra_rails, instructions=instructions)
        rails_file = job.scratch / "rails.md"
        rails_file.write_text(told, "utf-8", "replace")
        # fmt: off
        argv = [
            self._program, "-p", "--verbose",
            "--input-format", "stream-json", "--output-format", "stream-json",
            "--permission-mode", "manual", "--permission-prompt-tool", "stdio",
            "--setting-sources", "", "--settings", self._settings(bool(loaded)), "--strict-mcp-config",
            "--tools", ",".join(tools),
            "--system-prompt-snapshot", "off", "--append-system-prompt-file", str(rails_file),
        ]
        # fmt: on
        for plugin in sorted(plugins.write(loaded, job.scratch / "plugins", job.settings.redact)):
            argv += ["--plugin-dir", plugin]
        ours = own_tools.CONFIG if self._supervisor.tools else {}
        if not answers and (servers := mcp_config.for_runs(job.settings) | ours):
            (job.scratch / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
            argv += ["--mcp-config", str(job.scratch / "mcp.json")]
        if model := job.desk.model or (job.by_owner and not answers and profile.model(job.settings)):
            argv += ["--model", model]
        if job.fork_of and not (resume or job.stage):
            argv += ["--resume", job.fork_of, "--fork-session"]
        return [*argv, "--resume" if resume else "--session-id", job.session]


def _environment(settings: Settings, login: profile.Login) -> dict[str, str]:
    return _RETRIES | process.environment(settings) | login.env
