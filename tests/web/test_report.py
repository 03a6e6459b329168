"""`claude-mail report`, and its page in a real browser."""

import json
import re
import shutil
import sys
import time
from pathlib import Path

import pexpect
import pytest
from playwright.sync_api import expect, sync_playwright

from claude_mail.config.timetable import Timetable
from claude_mail.demo.world import COMMAND
from claude_mail.journal import follow_ups, grants, schedules, threads
from claude_mail.journal.db import Journal
from claude_mail.journal.history import Period
from claude_mail.records import Carried, Grant, GrantKind
from claude_mail.reports import history, page
from claude_mail.web import render
from claude_mail.workspace.checkout import record
from support import past
from support import stand_in as agent
from support.holding import hold
from support.rig import OWNER, PASSWORD, PHRASE, write
from support.talk import answer, buttons, code, git, press, sql

DAY = 86400
HOSTILE = (
    "\"'></pre></code></title></style></script><!--<script>window.owned=1</script>"
    "<img src=x.png onerror=window.owned=1><a href=javascript:1>&lt;{{7*7}}[x](y)\u202e" + "W" * 150
)
TOKEN = "tok-8f3Kq9Zx71LmQ"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def tab(browser):
    """It fails the test on any script error, breach of the policy or load."""
    with browser.new_context(offline=True) as context:
        tab, faults = context.new_page(), []
        tab.on("console", lambda message: faults.append(message.text))
        tab.on("pageerror", faults.append)
        tab.on("request", lambda load: load.url.endswith(".html") or faults.append(load.url))
        yield tab
    assert faults == []


@pytest.fixture
def journal(rig):
    with Journal(rig.settings()) as journal:
        yield journal


def gathered(journal, days=30):
    return page.gather(journal, Period(time.time() - days * DAY, time.time()))


def written(journal, days=30):
    html = render.html(gathered(journal, days), "claude-mail {}".format)
    return write(journal.settings.state_dir / "page.html", html)


def report(world, *options):
    done = world.run("report", "--json", *options)
    assert done.returncode == 0, done.stderr
    return Path(json.loads(done.stdout)["path"])


def test_it_tells_what_a_real_conversation_did_and_keeps_its_secrets(world, tab):
    git(world.workspace, "init")
    git(world.workspace, "commit", "--allow-empty", "-m", "First")
    (world.workspace / ".env").write_text(f"API_TOKEN={TOKEN}\n")
    world.configure(CLAUDE_PERMISSION_MODE="acceptEdits")
    world.ask("Hello", "[ok:plum-oter-lantern] Typo")
    first = hold(world, "echo approved $(cat .e*)", subject=f"[ok:{world.phrase}] Ship it")
    agent.script(world, agent.call("Write", file_path=str(world.workspace / "a.txt"), content="new line\n"))
    second = press(world, first, "Go")
    agent.script(world, agent.call("Bash", command="echo later"), agent.say("May I?"))
    hold_again = answer(world, second, f"Was it {code(first).lower()}? Use {world.password} and {TOKEN}")

    file = report(world)
    codes = [code(first), code(hold_again), *(body.split()[1] for _, body in buttons(first).values())]
    secrets = [*codes, TOKEN, world.password, "otter", "plum"]
    assert [secret for secret in secrets if secret.lower() in file.read_text().lower()] == []
    assert file.parent == world.state_dir
    tab.goto(file.as_uri())
    expect(tab.locator("#needs")).to_contain_text(re.compile("held Ship it.*echo later.*ignored Typo", re.S))
    thread = tab.locator(".thread")
    story = "Do it.*I need a go.*approved.*echo approved.*go.*done.*a.txt.*Was it.*May I.*held.*echo later"
    expect(thread).to_contain_text(re.compile(story, re.S))
    expect(thread.locator(".added")).to_have_text("+new line")
    [(session,)] = sql(world, "SELECT session FROM threads")
    expect(thread.locator(".take-over code")).to_have_text(
        f"cd {world.workspace} && claude --resume {session}"
    )


def test_hostile_text_in_every_field_stays_text_at_any_width(journal, tab):
    bad, action = HOSTILE, past.command(HOSTILE, HOSTILE, HOSTILE, [HOSTILE])
    made = past.request(
        journal, bad, bad, f"{bad}\n# {bad}\n`{bad}` **{bad}**\n|{bad}\n```{bad}", sender=bad,
        steps=[(bad, bad)], held=[action], changes=[bad], refusal=bad,
        diff=f"diff --git {bad}\n@@ {bad}\n+{bad}\n-{bad}\n {bad}", files=["<b>" * 90],
        results=[Carried(1, bad, "done", bad)],
    )  # fmt: skip
    threads.set_model(journal, made.thread, bad)
    threads.end_turn(journal, made.thread, bad, 0, "")
    grants.add(journal, Grant(GrantKind.HOST, bad, bad), threads.get(journal, made.thread), standing=True)
    journal.remember("trouble", bad)
    follow_ups.add(journal, made.thread, time.time() + 60, bad)
    entries = (f"[[schedule]]\nname = {json.dumps(name)}\ncron = '0 8 * * *'\n" for name in ("nightly", bad))
    write(
        journal.settings.home / "schedules.toml",
        "".join(f"{e}prompt = {json.dumps(bad[:99])}\n" for e in entries),
    )
    schedules.put(
        journal, schedules.ScheduleState("nightly", "", Timetable("0 8 * * *", ""), 0, 0, failures=99)
    )
    checkout = record.claim(journal.settings, bad, Path(bad), "key", set())
    checkout.path.mkdir()
    checkout.kept_for = [bad]
    checkout.save()
    for sender in (OWNER, bad):
        journal.note("ignored", bad, sender=sender, subject=bad, uid=7, lock=bad, trust=bad, agent=bad)
    tab.goto(written(journal).as_uri())
    tab.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")

    assert tab.evaluate("window.owned") is None and tab.locator("script").count() == 1
    assert tab.locator("img, [onerror], a:not([href^='#'])").count() == 0
    text = tab.inner_text("main")
    assert text.count("<script>window.owned=1</script>") >= 35 and "&lt;{{7*7}}[x](y)" in text
    assert "\u202e" not in text and "<U+202E>" in tab.inner_text("#needs")
    assert "claude-mail schedules resume nightly" in tab.inner_text("#needs")
    assert all("window.owned" in tab.inner_text(f"#{part}") for part in ("schedules", "grants", "checkouts"))
    wider = "[...document.querySelectorAll('*')].filter(e => e.getBoundingClientRect().right > innerWidth)"
    colours = set()
    for width, scheme in ((1280, "light"), (320, "dark")):
        tab.set_viewport_size({"width": width, "height": 800})
        tab.emulate_media(color_scheme=scheme)
        assert tab.evaluate(f"{wider}.map(e => e.outerHTML.slice(0, 60))") == []
        assert tab.evaluate("document.documentElement.scrollWidth") == width
        colours.add(tab.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(colours) == 2


def test_search_finds_all_words_anywhere_and_opens_the_place(journal, tab):
    past.request(
        journal, "Dates", "Fix it", steps=[("denied", "Read c++(x).pem")], held=[past.command("a b")]
    )
    past.request(journal, "Other", "Fix that")
    tab.goto(written(journal).as_uri())
    step, shown = tab.get_by_text("Read c++(x).pem"), tab.locator(".thread:visible > summary .title")
    expect(step).to_be_hidden()
    tab.keyboard.press("/")
    tab.keyboard.type("FIX c++(x)")
    expect(shown).to_have_text(["Dates"])
    expect(step).to_be_visible()
    tab.fill("input", "nowhere")
    expect(tab.locator("output")).to_have_text("No matches")
    tab.fill("input", "")
    expect(shown).to_have_text(["Other", "Dates"])
    expect(tab.get_by_text("Fix it")).to_be_hidden()
    tab.click("#needs a")
    expect(tab.get_by_text("Fix it")).to_be_visible()


def test_a_removed_checkout_is_not_offered_to_take_over(rig, journal):
    thread, gone = past.request(journal, "Old", "Do it").thread, rig.folder / "gone"
    threads.set_checkout(journal, thread, rig.workspace, gone)
    threads.end_turn(journal, thread, "abc", 0, "")
    text = written(journal).read_text()
    assert "checkout was removed" in text and str(rig.workspace) in text and str(gone) not in text


def test_no_cut_halves_a_secret_and_every_projects_are_hidden(rig, journal):
    write(rig.home / "other" / ".env", f"API_TOKEN={TOKEN}\n")
    for secret in (TOKEN, PHRASE.upper(), PASSWORD):
        long = "x" * (history.LONGEST_TEXT // 2 - 9) + f" {secret} " + "y" * history.LONGEST_TEXT
        steps = [("allowed", "z" * 988 + f" {secret} and more")]
        made = past.request(journal, "s" * 140 + secret, long, long, steps=steps, held=[past.command(long)])
    threads.set_project(journal, made.thread, "", rig.home / "other")
    text = written(journal).read_text().lower()
    assert "[…]" in text and not any(start.lower()[:7] in text for start in (TOKEN, PHRASE, PASSWORD))


def test_a_secret_of_several_lines_is_hidden_in_a_diff(rig, journal):
    write(rig.workspace / ".env", 'APP_SECRET="first-half\nsecond-half"\n')
    past.request(journal, "Key", "Add it", diff="@@ -1 +1,2 @@\n+first-half\n-old\n+second-half\n")
    text = written(journal).read_text()
    assert "hold a secret" in text and "-half" not in text


def test_a_long_span_loses_its_oldest_requests_with_a_note_but_not_their_cost(journal, monkeypatch):
    monkeypatch.setattr(history, "MOST_REQUESTS", 2)
    steps = [("allowed", "Read")] * 200 + [("denied", "In the middle")] + [("allowed", "Read")] * 200
    first = past.request(journal, "Old", "first words", ago=40 * DAY, cost=8)
    past.request(journal, "Cut", "second words", ago=20 * DAY, cost=4)
    past.request(journal, "Re: Old", "third words", ago=10 * DAY, thread=first.thread, cost=2, steps=steps)
    past.request(journal, "New", "fourth words", cost=1)
    found, text = gathered(journal), written(journal).read_text()
    assert [(t.subject, t.earlier) for t in found.threads] == [("New", 0), ("Old", 1)]
    assert (found.left_out, found.cost, [day.cost for day in found.days if day.runs]) == (1, 7, [4, 2, 1])
    assert "leave out 1 older" in text and "second words" not in text and "90 days" not in text
    assert "In the middle" in text and "200 more" in text
    assert "after 90 days" in written(journal, 365).read_text()
    monkeypatch.setattr(history, "MOST_CHARACTERS", 5)
    assert gathered(journal).left_out == 2


def test_ignored_mail_needs_the_owner_only_if_it_is_in_their_name_and_never_passed(journal):
    with past.at(time.time() - 600):
        for subject, uid in (("Retried", 1000), ("Lost", 5), ("Receipt", 6)):
            journal.note("ignored", "why", sender=OWNER, subject=subject, uid=uid, quiet=uid == 6)
        journal.note("ignored", "why", sender="eve@else.example", subject="Spam", uid=7)
    past.request(journal, "Retried", "Hello")
    found = gathered(journal)
    assert [[event.subject for event in each.newest] for each in (found.ignored, found.events)] == [
        ["Lost"],
        ["Spam"],
    ]


def test_the_file_is_private_and_the_owners_alone(world):
    out, aim = write(world.home / "old.html", "old", 0o644), write(world.home / ".profile", "mine")
    refused = world.run("report", "--out", out, env={"CLAUDECODE": "1"})
    assert refused.returncode == 1 and "for the owner" in refused.stderr and out.read_text() == "old"
    (world.home / "link.html").symlink_to(aim)
    for name in ("old.html", "link.html"):
        assert report(world, "--out", name).lstat().st_mode == 0o100600
    assert "No request came" in out.read_text() and aim.read_text() == "mine"
    for option, value, status, why in (
        ("--out", ".", 2, "name of a file"),
        ("--out", "missing/page.html", 1, "missing/page.html: No such file"),
        ("--since", "2999-01-01", 2, "in the past"),
    ):
        done = world.run("report", option, value)
        assert done.returncode == status and why in done.stderr


def test_a_browser_opens_only_at_a_terminal(world):
    opened = world.home / "opened"
    env = {"BROWSER": str(write(world.home / "browser", f'#!/bin/sh\necho "$1" >> {opened}\n', 0o755))}
    assert world.run("report", env=env).returncode == 0 and not opened.exists()
    pexpect.spawn(sys.executable, [*COMMAND[1:], "report"], env=world.environ() | env, timeout=120).read()
    assert opened.read_text() == f"{(world.state_dir / 'report.html').as_uri()}\n"
