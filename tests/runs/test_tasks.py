"""Schedules and follow-ups on a moved clock: the real journal and request handling, with no servers."""

import random
import re
import time
from datetime import datetime
from email import message_from_bytes, policy

import pytest

from claude_mail.agents.remarks import NOTHING_TO_REPORT
from claude_mail.config.schedules import Schedule
from claude_mail.errors import Problem
from claude_mail.job import Ending, Outcome
from claude_mail.journal import outgoing, requests, transitions
from claude_mail.journal.db import FILE_NAME, Journal
from claude_mail.poll import agenda
from claude_mail.records import Action, ActionKind, Contents, Grant, GrantKind, Mail, Sending, State
from claude_mail.reports import schedules as report
from claude_mail.reports import status
from claude_mail.runs import controls, local, progress, timekeeping, worker
from claude_mail.runs.context import Context
from claude_mail.runs.handle import handle
from claude_mail.runs.supervisor import Run
from support import calendar_times
from support.calendar_times import BERLIN
from support.rig import OWNER, write
from support.talk import text

HOUR, DAY = 3600, 86400


class Killed(BaseException):
    pass


class Machine:
    """Its `agent` is given each job and run, and returns the answer or an outcome."""

    def __init__(self, rig, monkeypatch):
        self.settings, self.now = rig.settings(), datetime(2025, 6, 2, 7, tzinfo=BERLIN).timestamp()
        self.agent, self.jobs = lambda job, run: "All well.", []
        monkeypatch.setattr(time, "time", lambda: self.now)
        monkeypatch.setattr(worker, "work", self._work)
        self.open()

    def open(self):
        self.journal = Journal(self.settings)
        self.journal.rows("PRAGMA synchronous = OFF")

    def schedule(self, cron="0 8 * * *", more='timezone = "Europe/Berlin"\n'):
        entry = f'[[schedule]]\nname = "daily"\ncron = "{cron}"\nprompt = "Look"\n{more}'
        write(self.settings.schedules_file, entry)
        return self.tick()

    def tick(self, later=0):
        """Returns the text of each mail that it sent."""
        journal, self.now = self.journal, self.now + later
        if agenda.anything_due(journal):
            controls.act_at_once(self, self.settings, journal, {})
            timekeeping.accept_due(journal)
            controls.act_at_once(self, self.settings, journal, {})  # as the next round does
            for request in requests.in_state(journal, State.RUNNING):
                Run(self, Context(self.settings, journal, request.id), again=True).recover()
                transitions.interrupt(journal, request.id)
            for request in requests.due(journal):
                again = transitions.start(journal, request.id).started is not None
                handle(Run(self, Context(self.settings, journal, request.id), again))
        with journal.transaction():
            unsent = outgoing.due(journal, Sending.UNSENT)
            mails = [message_from_bytes(outgoing.raw(journal, m), policy=policy.default) for m in unsent]
            for mail in unsent:
                outgoing.filed(journal, mail)
            for request in requests.answered(journal):
                transitions.close(journal, request.id)
        return list(map(text, mails))

    def mail(self, words, thread=None, word="", **fields):
        self.thread = thread or local.begin_thread(self.journal, "")
        contents = Contents("", "Build", words, **fields)
        local.accept(self.journal, self.thread, OWNER, contents, word, Mail(1, 1, ""))
        return self.tick()

    def listed(self):
        return report.listed(self.journal)[0]

    def _work(self, job, run):
        self.jobs.append(job)
        said = self.agent(job, run)
        return Outcome(Ending.DONE, said, 1, job.session, 0.25) if isinstance(said, str) else said

    def expect(self): ...

    def send_due(self): ...

    def size_limit(self):
        return 10**7


@pytest.fixture
def machine(rig, monkeypatch):
    machine = Machine(rig, monkeypatch)
    yield machine
    machine.journal.__exit__()


def failing(job, run):
    return Outcome(Ending.FAILED, "It broke.")


def call(run, name, /, **given):
    try:
        return next(tool for tool in run.tools if tool.name == name).call(given)
    except Problem as problem:
        return str(problem)


def test_over_a_year_of_sleeps_and_kills_each_time_is_run_or_counted_once(machine, monkeypatch):
    chance, rows, kills, told = random.Random(1), Journal.rows, 0, 0

    def dying(journal, sql, *parameters):
        if sql == "COMMIT" and chance.random() < 0.02:
            if chance.random() < 0.5:
                rows(journal, sql)
            raise Killed
        return rows(journal, sql, *parameters)

    write(machine.settings.schedules_file, calendar_times.FILE)
    machine.now = calendar_times.START
    machine.tick()
    machine.agent = lambda job, run: NOTHING_TO_REPORT if chance.random() < 0.85 else "News."
    with monkeypatch.context() as patch:
        patch.setattr(Journal, "rows", dying)
        for machine.now in calendar_times.ticks(chance, 12 * HOUR):
            try:
                told += sum(map(int, re.findall(r"missed (\d+) time", "".join(machine.tick()))))
            except Killed:
                kills += 1
    machine.tick()
    runs = [request.origin for request in requests.in_state(machine.journal, *State) if request.started]
    events = [detail for (detail,) in machine.journal.rows("SELECT detail FROM events WHERE kind = 'missed'")]
    for name in calendar_times.YEAR:
        due, ran = calendar_times.times(name), [task.due for task in runs if task.id == name]
        missed = sum(int(event.split()[1]) for event in events if event.startswith(name))
        assert len(set(ran)) == len(ran) and set(ran) <= set(due) and len(ran) + missed == len(due)
    assert len(calendar_times.times("nightly")) == 365 and kills > 30 and told > 30
    changes = [datetime(2025, *at, tzinfo=BERLIN).timestamp() for at in ((3, 30, 3), (10, 26, 2, 30))]
    assert set(changes) <= {task.due for task in runs}
    assert not requests.in_state(machine.journal, State.WAITING, State.RUNNING)


def test_after_a_sleep_it_runs_once_unless_the_next_time_is_nearer(machine):
    assert machine.schedule() == [] and agenda.next_due(machine.journal) == machine.now + HOUR
    [late] = machine.tick(3 * DAY + 4 * HOUR)
    assert "missed 3 times" in late and "3 h before it could start" in late
    assert machine.tick(DAY + 10 * HOUR) == [] and len(machine.jobs) == 1  # 13 hours late
    [after_skip] = machine.tick(11 * HOUR)
    assert "missed 1 time " in after_skip and "missed" not in machine.tick(DAY)[0]
    machine.schedule("0 8 * * 1")
    assert "3 days before" in machine.tick(4 * DAY)[0]


def test_a_quiet_run_leaves_missed_times_for_the_next_mail(machine):
    machine.schedule()
    machine.agent = lambda job, run: f"**{NOTHING_TO_REPORT}**."
    assert machine.tick(2 * DAY + HOUR) == []
    assert machine.listed()[-5:] == ("nothing to report", 0.25, 2, False, "")
    machine.agent = lambda job, run: f"{NOTHING_TO_REPORT}, but the disk is full."
    assert "missed 2 times" in machine.tick(DAY)[0]


@pytest.mark.parametrize(
    "deed",
    [
        lambda job, run: run.hold(Action(ActionKind.OWN, "unschedule x", "", "why", "unschedule", {})),
        lambda job, run: run.use(Grant(GrantKind.HOST, "example.org", "reach it"), "reached example.org"),
        lambda job, run: (run.before_change(), write(job.workspace.path / "new.txt"), run.after_change()),
        lambda job, run: write(job.outbox / "report.txt", "rows"),
    ],
)
def test_nothing_to_report_is_mailed_if_something_was_done(machine, deed):
    machine.schedule()
    machine.agent = lambda job, run: (deed(job, run), NOTHING_TO_REPORT)[1]
    assert machine.tick(HOUR)[0].startswith(("Nothing to report.", "▌ 1 action waits"))


def test_a_lost_journal_catches_up_on_nothing_and_a_wrong_clock_silences_nothing(machine):
    machine.schedule()
    machine.journal.__exit__()
    (machine.settings.state_dir / FILE_NAME).unlink()
    machine.open()
    assert machine.tick(5 * DAY + 2 * HOUR) == [] and len(machine.tick(DAY)) == 1
    assert machine.tick(-2 * HOUR) == machine.tick(2 * HOUR) == []
    assert len(machine.tick(900 * DAY)) == 1 and machine.tick(-900 * DAY) == []
    assert len(machine.tick(DAY)) == 1


def test_a_schedule_follows_the_machine_to_another_zone(machine, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Europe/Berlin")
        machine.schedule(more="")
        patch.setenv("TZ", "Europe/London")
        mails = [len(machine.tick(HOUR)) for _ in range(3)]
    time.tzset()
    assert mails == [0, 1, 0]


def test_a_task_never_overlaps_itself(machine):
    machine.schedule("*/10 * * * *")
    machine.agent = lambda job, run: Outcome(Ending.LIMITED, resets_at=machine.now + HOUR)
    assert "usage limit" in machine.tick(600)[0]
    assert machine.tick(1800) == [] and not agenda.anything_due(machine.journal)
    with pytest.raises(Problem, match="running already"):
        timekeeping.run_now(machine.journal, "daily")
    machine.agent = lambda job, run: "Through."
    assert len(machine.tick(1800)) == 1 and "missed 5 times" in machine.tick()[0]


@pytest.mark.parametrize("ending", [Ending.LOGGED_OUT, Ending.OUTAGE, Ending.LIMITED])
def test_a_run_that_waited_until_it_was_stale_gives_way(machine, ending):
    machine.schedule()
    machine.agent = lambda job, run: Outcome(ending, "Not now.")
    assert len(machine.tick(HOUR)) == (ending is not Ending.OUTAGE)
    assert machine.listed().last_result.startswith("waits for the ")
    machine.agent = lambda job, run: "Through."
    assert machine.tick(15 * HOUR) == [] and machine.listed().last_result == "skipped"
    [mail] = machine.tick(9 * HOUR)
    assert "missed 1 time " in mail and "missed 1 time " in machine.jobs[1].prompt


def test_a_run_that_has_begun_its_work_is_finished_however_late(machine):
    machine.schedule()
    machine.agent = lambda job, run: (run.record("allowed", "Edit"), Outcome(Ending.OUTAGE))[1]
    machine.tick(HOUR)
    machine.agent = lambda job, run: "Through."
    assert machine.tick(15 * HOUR)[0].startswith("Through.")


def test_a_lasting_outage_is_mailed(machine):
    machine.schedule()
    machine.agent = lambda job, run: Outcome(Ending.OUTAGE)
    assert any("I gave up" in "".join(machine.tick(HOUR)) for _ in range(52))


def test_a_schedule_that_is_always_skipped_says_so_once(machine):
    machine.schedule()
    machine.now -= 10 * HOUR  # the machine is on only at 21:00
    mails = ["".join(machine.tick(DAY)) for _ in range(7)]
    assert ["skipped 3 times in a row" in mail for mail in mails if mail] == [True] and mails[2]


def test_a_run_that_is_killed_twice_is_a_failure(machine):
    machine.schedule()
    machine.agent = lambda job, run: Outcome(Ending.KILLED)
    assert machine.tick(HOUR) == machine.tick(60) == []
    assert "interrupted twice" in machine.tick(60)[0] and machine.listed().last_result == "failed"


def test_an_undelivered_answer_is_named_in_the_next(machine):
    machine.schedule()
    machine.tick(HOUR)
    outgoing.failed(machine.journal, outgoing.latest(machine.journal, 1, OWNER), "550", 0, for_good=True)
    assert '2 Jun 08:00 CEST" could not be delivered' in machine.tick(DAY)[0]
    assert "delivered" not in machine.tick(DAY)[0]


@pytest.mark.parametrize(("has_past", "tick", "runs"), [(True, 61, 1), (False, 61, 0), (True, HOUR, 0)])
def test_an_entry_added_by_hand_just_before_its_time_runs(machine, has_past, tick, runs):
    machine.now = time.time_ns() / 1e9 - 60
    if has_past:
        machine.mail("Hello")
    file = write(machine.settings.schedules_file, '[[schedule]]\nname="a"\ncron="* * * * *"\nprompt="Look"')
    machine.now = file.stat().st_ctime
    assert len(machine.tick(tick)) == runs


@pytest.mark.parametrize("way", ["word", "edit", "run"])
def test_the_first_failure_is_mailed_and_the_third_pauses(machine, way):
    machine.schedule()
    machine.agent = failing
    [first], second, [third], fourth = (machine.tick(DAY + 2 * HOUR) for _ in range(4))
    assert "failed" in first and "It broke." in first and "is paused" in third and second == fourth == []
    assert len(machine.jobs) == 3 and not agenda.anything_due(machine.journal)
    assert status.overview(machine.journal).schedules == ["daily is paused after 3 failures in a row"]
    machine.agent = lambda job, run: "Mended."
    if way == "word":
        assert '"daily" goes on' in machine.mail("", word="schedules", argument="resume")[0]
    elif way == "edit":
        assert machine.schedule("1 8 * * *") == []
    else:
        timekeeping.run_now(machine.journal, "daily")
        assert len(machine.tick()) == 1
    assert machine.tick() == [] and not machine.listed().paused
    assert machine.tick(DAY)[0].startswith("Mended.")


def test_an_entry_that_goes_bad_fails_aloud_at_its_time(machine):
    machine.schedule()
    assert machine.schedule(more='timezone = "Europe/Berlin\n') == []
    [mail] = machine.tick(HOUR)
    assert mail.count("line 5") == 1 and not machine.jobs
    assert machine.schedule() == [] and machine.tick(DAY)[0].startswith("All well.")


def test_an_entry_that_was_never_good_is_named_in_the_next_answer(machine):
    assert machine.schedule("0 25 * * *") == []
    assert "has a bad hour" in machine.mail("Hello")[0] and "bad hour" not in machine.mail("Hello")[0]


def test_a_quiet_run_leaves_no_checkout(machine, rig):
    repository, _ = rig.repository()
    machine.journal.__exit__()
    rig.configure(WORKSPACE=repository, CHECKOUT="thread")
    machine.settings = rig.settings()
    machine.open()
    machine.schedule()
    answers = [NOTHING_TO_REPORT, "News."]
    machine.agent = lambda job, run: answers.pop(0)
    assert (len(machine.tick(HOUR)), len(machine.tick(DAY))) == (0, 1)
    assert [job.workspace.path.exists() for job in machine.jobs] == [False, True]


def test_a_removed_schedule_does_not_start(machine):
    machine.schedule()
    timekeeping.run_now(machine.journal, "daily")
    machine.settings.schedules_file.unlink()
    assert machine.tick() == machine.tick(DAY) == machine.jobs == []


def test_a_long_scheduled_run_sends_no_progress_mail(machine):
    machine.schedule()
    machine.agent = lambda job, run: (progress.report(run, -1), NOTHING_TO_REPORT)[1]
    machine.tick(HOUR)
    assert requests.get(machine.journal, 1).told == ()


def test_a_go_counts_when_only_the_next_times_have_moved(machine):
    given = {"name": "often", "cron": "*/5 * * * *", "prompt": "Look"}
    machine.agent = lambda job, run: (run.hold(call(run, "schedule", **given)), "May I?")[1]
    machine.mail("Look every five minutes")
    machine.now += HOUR
    assert "It first runs on" in machine.mail("go", machine.thread, "go", approval=1)[0]
    machine.mail("Once more", machine.thread)
    timekeeping.write(machine.journal, "often", Schedule("often", "@daily", "The owner's own"))
    [again] = machine.mail("go", machine.thread, "go", approval=2)
    assert again.count("Nothing was carried out") == again.count("The owner's own") == 1


def test_a_scheduled_run_has_no_tool_that_makes_a_task(machine):
    machine.schedule()
    machine.agent = lambda job, run: " ".join(tool.name for tool in run.tools)
    assert machine.tick(HOUR)[0].startswith("withdraw\n")


def test_follow_ups_end_after_ten_until_the_sender_writes(machine):
    machine.agent = lambda job, run: call(run, "follow_up", minutes=60, prompt="/run deploy")
    [first] = machine.mail("Watch the build")
    assert "WILL FOLLOW UP" in first and "| /run deploy" in first and machine.tick(HOUR - 1) == []
    mails = [mail for _ in range(12) for mail in machine.tick(HOUR)]
    assert len(mails) == 10 and "10 follow-ups in a row" in mails[-1]
    start, job = machine.jobs[:2]
    assert (job.session, job.resume) == (start.session, True) and not job.text.startswith("/")
    assert "your own note" in job.prompt and OWNER not in job.prompt
    machine.mail("Go on", machine.thread)
    machine.agent = lambda job, run: NOTHING_TO_REPORT
    assert machine.tick(30 * DAY)[0].startswith("Nothing to report.")


def test_a_follow_up_blocks_no_mail_and_can_be_cancelled(machine):
    machine.agent = lambda job, run: call(run, "follow_up", minutes=7 * 24 * 60, prompt=job.text)
    machine.mail("First note")
    [both] = machine.mail("Second note", machine.thread)
    assert "| First note" in both and "| Second note" in both
    machine.agent = lambda job, run: call(run, "withdraw", action="follow-up 1")
    assert "First note" not in machine.mail("Drop the first", machine.thread)[0]
    machine.now += 8 * DAY  # the stop and the follow-up meet in one pass
    assert "1 follow-up" in machine.mail("stop", machine.thread, "stop")[0]
    assert machine.tick(DAY) == [] and len(machine.jobs) == 3


def test_a_follow_up_needs_a_time_within_a_week_and_a_prompt(machine):
    wrong = [{"minutes": m, "prompt": "x"} for m in (0, -5, 10081, float("nan"), True, "soon", None)]
    wrong += [{"minutes": 5, "prompt": prompt} for prompt in ("", " ", 7, "x" * 5001)]
    machine.agent = lambda job, run: "\n\n".join(call(run, "follow_up", **given) for given in wrong)
    assert machine.mail("Later")[0].count(" must be ") == len(wrong)
    assert report.follow_ups(machine.journal) == []
