"""Settings as people type them: the value that they meant, or an error that names the setting."""

import contextlib

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from claude_mail.config import envfile, values
from claude_mail.config.settings import NAMES
from claude_mail.errors import SettingsError

reusing_files = settings(suppress_health_check=list(HealthCheck), max_examples=200)


@pytest.mark.parametrize(
    ("line", "password"),
    [
        ("MAIL_PASSWORD=pa$$w0rd${HOME}", "pa$$w0rd${HOME}"),
        ("MAIL_PASSWORD=pa#ss", "pa#ss"),
        ("MAIL_PASSWORD=#pass", "#pass"),
        ("MAIL_PASSWORD='pa #ss'", "pa #ss"),
        ('MAIL_PASSWORD="it\'s $5"  # the new one', "it's $5"),
        ("MAIL_PASSWORD=secret # see #12", "secret"),
        ("MAIL_PASSWORD=abcd efgh ijkl mnop", "abcd efgh ijkl mnop"),
        ("MAIL_PASSWORD=abcd\xa0efgh\xa0ijkl\xa0mnop", "abcd efgh ijkl mnop"),
        ("  export MAIL_PASSWORD = a=b==  \r\n", "a=b=="),
        (r"MAIL_PASSWORD=back\nslash", r"back\nslash"),
        (r"MAIL_PASSWORD='back\nslash'", r"back\nslash"),
        ("MAIL_PASSWORD=pässwörd\xa0", "pässwörd"),
    ],
)
def test_passwords(typed, line, password):
    assert typed(line).imap.credential() == password


@pytest.mark.parametrize(
    "line",
    [
        "MAIL_PASSWORD=sEcReT #2",
        "MAIL_PASSWORD= #sEcReT",
        'MAIL_PASSWORD="sEcReT',
        'MAIL_PASSWORD="sEcReT\nMAIL_FOLDER=x"',
        r'MAIL_PASSWORD="sEcReT\t"',
        "MAIL_PASSWORD='sEcReT's'",
        "MAIL_PASSWORD=“sEcReT”",
        "MAIL_PASSWORD: sEcReT",
    ],
)
def test_an_unclear_password_is_named_and_not_shown(typed, line):
    with pytest.raises(SettingsError, match="line 7, MAIL_PASSWORD") as error:
        typed(f"\n\n{line}")
    assert "sEcReT" not in str(error.value)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_line_endings_and_byte_order_marks(typed, ending, mark):
    found = typed(
        ending.join([f"{mark}MAIL_ADDRESS=Bot@Gmail.com", "# a note", "", "MAIL_FOLDER=x"]), start=""
    )
    assert (found.address, found.folder) == ("bot@gmail.com", "x")


def test_another_encoding_is_refused(typed):
    with pytest.raises(SettingsError, match="save it as UTF-8"):
        typed(files={".env": "MAIL_ADDRESS=bot@gmail.com".encode("utf-16")})


@pytest.mark.parametrize(
    "text",
    [
        "a@x.org,b@y.org",
        "A@X.org ; b@y.org;",
        "a@x.org b@y.org a@x.org",
        "Ana Ruiz <a@x.org>, Bo<b@y.org>",
        '"Ruiz, Ana" <a@x.org>; Ñu, Bo <b@y.org>',
        '"boss@z.org" <a@x.org>, <mailto:b@y.org>',
        "\"a@x.org\", 'b@y.org'",
        '"a@x.org, b@y.org"',
    ],
)
def test_address_lists(typed, text):
    assert typed(f"ALLOWED_SENDERS={text}\n").allowed_senders == ("a@x.org", "b@y.org")
    assert values.addresses("ALLOWED_SENDERS", text) == ("a@x.org", "b@y.org")


@pytest.mark.parametrize(
    "text",
    ["*", "*@x.org", "@x.org", "x.org", "ana", "a@x.org and b@y.org", "Ana <a@x.org", "a@x.org\u200b", "<>"],
)
def test_what_is_no_address_is_refused(typed, text):
    with pytest.raises(SettingsError, match=r"ALLOWED_SENDERS: .* is not a whole address"):
        typed(f"ALLOWED_SENDERS={text}")


@pytest.mark.parametrize(
    ("text", "on"),
    [
        ("TRUE", True),
        ("'Yes'", True),
        ("1 #keep", True),
        ("", True),
        ("False", False),
        ("off # for now", False),
    ],
)
def test_flags(typed, text, on):
    assert typed(f"REQUIRE_AUTH_PASS={text}").require_auth is on


@pytest.mark.parametrize(
    "line",
    [
        "REQUIRE_AUTH_PASS=flase",
        "RUN_TIMEOUT=30m",
        "RUN_TIMEOUT=1,800",
        "MAX_PARALLEL=0",
        "MAX_RUNS_PER_HOUR=-1",
        "CLAUDE_PERMISSION_MODE=bypass",
        "AGENT_READ=everyone",
        "MAIL_PROVIDER=gmial",
        "MAIL_ADDRESS=",
        "MAIL_ADDRESS=a@x.org b@x.org",
        "MAIL_PASSWORD=",
        "IMAP_TLS=true",
        "IMAP_TLS=none",
        "IMAP_PORT=99999",
        "IMAP_HOST=imap.example.org:993",
        "IMAP_HOST=imaps://example.org",
        f"IMAP_HOST={'x' * 64}.org",
        "SMTP_TLS=maybe",
        "DNS_SERVER=127.0.0.1:0",
        "OWNER_PGP_KEY=0xDEADBEEF",
        "TRUSTED_AUTHSERV_ID=*",
        "WORKSPACE=$PROJECTS/api",
        "WORKSPACE=~nobody-at-all/api",
        "WORKSPACE=~/My Code #2",
        r"WORKSPACE=C:\Users\ana\code",
        r'WORKSPACE="C:\Users\ana\code"',
        "WORKSPACE=D:/code",
        r"WORKSPACE=\\wsl$\Ubuntu\home",
        r"WORKSPACE=~/code\api",
        "WORKSPACE=~/code/$USER",
        "WORKSPACE='~/code/${PROJECT}/api'",
        "WORKSPACE=~/code/$(whoami)",
        "WORKSPACE=%USERPROFILE%/code",
        "WORKSPACE=～/code",
        "WORKSPACE=\u202a/srv/code",
        "WORKSPACE=file:///srv/code",
        "WORKSPACE=git@example.org:ana/code.git",
        "WORKSPACE=~/api, ~/web",
        "WORKSPACE=~/'My Code'",
        "STATE_DIR=~/state #2",
        "SANDBOX_READ=~/.gradle ~/.m2",
        "SANDBOX_READ=~/.config/*",
        "SANDBOX_HOSTS=https://pypi.org/simple",
        'SANDBOX_HOSTS=["pypi.org"]',
        "APPROVED_COMMANDS=gh issue view #12, make",
        "AGENT_PATH=$NVM_BIN",
        "AGENT_ENV=MAIL_PASSWORD",
        "ALLOWED_SENDERS=",
        "SECRET_PHRASE=",
        "SECRET_PHRASE=[ok:short]",
    ],
)
def test_an_unclear_value_names_its_setting(typed, line):
    with pytest.raises(SettingsError, match=line.partition("=")[0]):
        use(typed(line))


def use(found):
    found.require_locks()
    return found.smtp, found.redact, found.private_paths


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("ALLOWED_SENDER", "ALLOWED_SENDERS"),
        ("mail_folder", "MAIL_FOLDER"),
        ("REQUIRE_AUTH", "REQUIRE_AUTH_PASS"),
    ],
)
def test_a_misspelt_name(typed, name, meant):
    with pytest.raises(SettingsError, match=f"did you mean {meant}"):
        typed(f"{name}=x")


def test_a_sender_in_a_comment_is_never_allowed(typed):
    assert typed("ALLOWED_SENDERS=Ana <a@x.org> # Bo <b@y.org>").allowed_senders == ("a@x.org",)
    with pytest.raises(SettingsError, match="ALLOWED_SENDERS"):
        typed('ALLOWED_SENDERS="Ana" <a@x.org> # Bo <b@y.org>')


def test_other_variables_reach_the_agent_only_by_name(typed):
    assert typed("ANTHROPIC_API_KEY=k\nGH_TOKEN=t\nAGENT_ENV=GH_TOKEN").agent_env == {"GH_TOKEN": "t"}


@pytest.mark.parametrize(
    "text", ["~/my work", "$HOME/my work", "'${HOME}/my work/'", r"~/my\ work", "home/my work"]
)
def test_paths(typed, home, text):
    found = typed(f"WORKSPACE={text}\nCLAUDE_BIN={text}")
    assert found.workspace == home / "my work"
    assert found.claude_bin == str(home / "my work")


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("'~/My Code #2'", "My Code #2"),
        ("~/C#", "C#"),
        ("~/code # my projects", "code"),
        (r"~/R\&D\ \(old\)", "R&D (old)"),
        ("~/Ana's [2] 100%", "Ana's [2] 100%"),
    ],
)
def test_odd_names_of_folders(typed, home, text, name):
    assert typed(f"WORKSPACE={text}").workspace == home / name


def test_a_folder_that_exists_is_never_taken_for_something_else(typed, home):
    for name in ("$USER", "a\\ b", "code # 2"):
        (home / name).mkdir()
    assert typed("WORKSPACE=~/$USER/new").workspace == home / "$USER" / "new"
    assert typed(r"WORKSPACE=~/a\ b").workspace == home / "a\\ b"
    with pytest.raises(SettingsError, match="WORKSPACE: a path with that '#'"):
        typed("WORKSPACE=~/code # 2")


def test_a_search_path_as_a_profile_has_it(typed, home):
    assert typed("AGENT_PATH=$HOME/bin:~/go/bin:$PATH").agent_path == f"{home}/bin:{home}/go/bin"


@pytest.mark.parametrize("text", ["plum otter", "[ok:plum otter]", "'[OK: plum  otter ]'"])
def test_the_phrase_may_be_copied_with_its_brackets(typed, text):
    assert typed(f"SECRET_PHRASE={text}").phrase == "plum otter"


def test_an_accent_in_the_phrase_is_composed(typed):
    assert typed("SECRET_PHRASE=cre\u0300me fraiche").phrase == "cr\xe8me fraiche"


def test_the_environment_wins(typed, monkeypatch):
    monkeypatch.setenv("MAX_PARALLEL", "7")
    assert typed("MAX_PARALLEL=2").max_parallel == 7


@pytest.mark.parametrize("sender", ["bot@gmail.com", "Bot+me@gmail.com"])
def test_a_personal_inbox_is_refused(typed, sender):
    with pytest.raises(SettingsError, match="MAIL_FOLDER"):
        typed(f"ALLOWED_SENDERS={sender}\nMAIL_FOLDER=inbox").require_locks()
    typed(f"ALLOWED_SENDERS={sender}\nMAIL_FOLDER=Claude").require_locks()


@reusing_files
@given(st.text(st.sampled_from("\\'\"#$= n") | st.characters(exclude_categories=["Cs", "Cc"])))
def test_a_written_value_reads_back(tmp_path, value):
    (tmp_path / "env").write_text(envfile.line("MAIL_PASSWORD", value) + envfile.line("B", "it's"), "utf-8")
    assert envfile.read(tmp_path / "env") == {"MAIL_PASSWORD": value, "B": "it's"}


@reusing_files
@given(st.sampled_from(NAMES), st.text("a1@.:/~$<>\"'\\#=,* \n\0é-"))
def test_no_value_crashes_or_opens_lock_three(typed, name, text):
    with contextlib.suppress(SettingsError):
        if name != "MAIL_OAUTH_COMMAND":
            found = typed(f"{name}={text}")
            use(found)
            assert found.require_auth


@given(
    st.lists(
        st.tuples(
            st.from_regex(r"[a-z][a-z.+']{0,5}[a-z]@[a-z]{1,5}\.org", fullmatch=True), st.integers(0, 2)
        )
    )
)
def test_every_listed_address_is_found_in_order(people):
    text = ", ".join(("{}", "Ana B. <{}>", '"x@y.org; Z" <{}>')[form].format(a) for a, form in people)
    assert values.addresses("X", text) == tuple(dict.fromkeys(address for address, _ in people))


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("IMAP_PASSWORD", "MAIL_PASSWORD"),
        ("IMAP_PASS", "MAIL_PASSWORD"),
        ("IMAP_PASSWORD_FILE", "MAIL_PASSWORD_FILE"),
        ("IMAP_USER", "MAIL_USER"),
        ("SMTP_USERNAME", "SMTP_USER"),
    ],
)
def test_other_programs_names_for_a_login_lead_to_ours(typed, name, meant):
    with pytest.raises(SettingsError, match=rf"{name} is not a setting \(did you mean {meant}\?"):
        typed(f"{name}=x")
