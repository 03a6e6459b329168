"""Commands and `/run` lines as people type them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from claude_mail.errors import Problem
from claude_mail.pipelines import line, source, statement, worker
from claude_mail.pipelines.command import Argument, Call, Command, fill

CLEAN = "description: Count the words\nrun: [wc, -w]\npassthrough: true\nunattended: false\n"


def read(text):
    return source.read("a", text if isinstance(text, bytes) else text.encode())


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").rstrip(),
        f"# mine\n---\n{CLEAN}...\n",
        f"---\n{CLEAN}---\n",
        CLEAN.replace("true", "Yes").replace("false", "no") + "timeout:\n",
        CLEAN.replace("true", '"on"').replace("[wc, -w]", "\n  - wc\n  - '-w'"),
        '{"description": "Count  the\\nwords", "run": ["wc", "-w"], "passthrough": true}',
    ],
)
def test_other_spellings_mean_the_same(text):
    assert read(text) == Command("a", "Count the words", ["wc", "-w"], passthrough=True)


def test_words_stay_as_they_were_typed():
    command = read("run: [true, 1, 0644, 1.10, no, null, ~, 1:30, 2027-01-01, '', {n}]\nargs: {n: int}")
    assert command.run == ["true", "1", "0644", "1.10", "no", "null", "~", "1:30", "2027-01-01", "", "{n}"]


def test_a_schema_has_numbers_and_booleans_but_no_is_text():
    text = "run: [x]\nschema: {enum: [no, 1, '1', 2.5, True, NaN], maxLength: 3}"
    assert read(text).schema == {"enum": ["no", 1, "1", 2.5, True, "NaN"], "maxLength": 3}


@pytest.mark.parametrize(("typed", "seconds"), [("30", 30), ("0.5", 0.5), ("90s", 90), ("5 min", 300)])
def test_timeouts(typed, seconds):
    assert read(f"run: [x]\ntimeout: {typed}").timeout == seconds


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "exactly one of"),
        ("run: [a]\nprompt: b", "exactly one of"),
        ("run: []", "is empty"),
        ("run: ['']", "a list"),
        ("- run: [a]", "key: value"),
        ("run: wc -w", "[wc, -w]"),
        ("run: [wc -w]", "commas"),
        ("run: [wc, –w]", "plain hyphens"),
        ("run: [wc,\xa0-w]", "plain spaces"),
        ("run: [a]\ndescription:\xa0b", "line 2: a no-break space"),
        ("run: [a, [b]]", "run must be text"),
        ("run: [a]\nrun: [b]", "line 2: run is given twice"),
        ("run: [a]\nunatended: true", "did you mean unattended"),
        ("run: [a]\nunattended: maybe", "true or false"),
        ("run: [a]\ntimeout: 0", "a time such as"),
        ("run: [a]\ntimeout: 1,5", "a time such as"),
        ("run:\n\t- a", "line 2"),
        ("prompt: Note: this\n", "quote text"),
        ("run: [a]\n---\nrun: [b]", "several documents"),
        ("a: &a [x, x]\nb: &b [*a, *a]\nrun: *b", "aliases"),
        ("run: !!python/object/apply:os.system [x]", "tags"),
        ("run: " + "[" * 5000, "nested"),
        ('run: ["\\0"]', "control character"),
        ('run: ["\\ud800"]', "no character"),
        ("run: [a]".encode("utf-16"), "UTF-8"),
        ("run: [a]\nenv: [MAIL_PASSWORD_FILE]", "no program may hold"),
        ("prompt: a\nenv: [X]", "env belongs"),
        ("run: [a]\nschema: {type: thing}", "schema is wrong"),
        ("run: [a, '{lnes}']\nargs: {lines: integer}", "never used"),
        ("run: [a, {{n}}]\nargs: {n: integer}", "placeholder"),
        ("run: [a, '{n}']\nargs: {n: {type: integer, default: many}}", "default of n must be a whole"),
        ("run: [a, '{n}']\nargs: {n: list}", "type of n"),
        ("run: ['{n}']\nargs: {n: string}", "cannot name the program"),
        ("run: [a, '--{n}']\nargs: {n: string}", "any option"),
        ("run: [env, bash, -lc, 'echo {n}']\nargs: {n: string}", "into code"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_is_unclear_is_refused_with_its_cause(text, said):
    with pytest.raises(Problem, match=r"^a\.yaml") as refusal:
        read(text)
    assert said in str(refusal.value)


PIECES = [*Command._fields, *"[]{},:\n -'\"|&*!?#>a1\\", ": ", "\n  ", "type", "default", "choices", "{a}"]


@given(st.sampled_from(["", "run: [x]\n", "run: [x, '{a}']\nargs:"]), st.lists(st.sampled_from(PIECES)))
def test_any_text_is_refused_or_survives_being_stored(start, pieces):
    try:
        command = read(start + "".join(pieces))
    except Problem:
        return
    stored = statement.write(command, {})
    assert statement.write(*statement.read(stored)) == stored


@pytest.mark.parametrize(
    "typed",
    [
        'a n=3 "two words" | b',
        "  a\u00a0n=3  'two words'|b\r",
        "a n=“3” “two words” | b",
        "a n=3 ‘two words’ | b",
        "a n=3 „two words“ | b",
    ],
)
def test_lines(typed):
    assert line.parse(typed) == [Call("a", [("n", "3"), ("", "two words")]), Call("b", [])]


def test_a_line_expands_nothing():
    [call] = line.parse("""a it's $(x);y "p | q" "k=v" e= u=http://x/?a=b c:\\d""")
    values = ["it's", "$(x);y", "p | q", "k=v", "", "http://x/?a=b", "c:\\d"]
    assert [value for _, value in call.words] == values


@pytest.mark.parametrize("typed", ["", "a |", "| a", "a || b", 'a "b', 'a x="b', "x=1", "a " * 20_000])
def test_bad_lines(typed):
    with pytest.raises(Problem):
        line.parse(typed)


@given(st.text("ab =|\"'“”-\t", max_size=30))
def test_any_line_gives_calls_or_a_problem(typed):
    try:
        assert line.parse(typed)
    except Problem as problem:
        assert "quote" in str(problem) or "name" in str(problem)


TYPED = Command(
    "a",
    run=["x"],
    args=[
        Argument("text"),
        Argument("n", "integer", "-1"),
        Argument("x", "number", "1"),
        Argument("on", "boolean", "false"),
        Argument("how", "string", "-l", ["-l", "Wide"]),
    ],
)


def bind(typed):
    return TYPED.bind(line.parse(f"a {typed}")[0].words)


def test_arguments_by_name_and_place():
    assert bind("N=010 hello on=Yes 2.5 how=wide") == {
        "text": "hello", "n": "10", "x": "2.5", "on": "true", "how": "Wide",
    }  # fmt: skip
    assert bind("a how=-l")["n"] == "-1"


@pytest.mark.parametrize(
    "typed",
    [
        *("", "--help", '" -x"', "+x", "@file", "a n=-5", "a n=1.5", "a n=٣", "a x=nan", "a x=1,5"),
        *("a on=2", "a how=-r", "a m=1", "a n=1 n=2", "a 1 1 no wide more", "a\x00b", "a\u202eb"),
    ],
)
def test_bad_arguments_are_refused_with_the_usage(typed):
    with pytest.raises(Problem, match=r"usage: `a text=<string> \[n=<integer>\]"):
        bind(typed)


def test_a_value_is_never_a_placeholder():
    assert fill("{a} {b} {print}", {"a": "{b}", "b": r"\1"}) == r"{b} \1 {print}"


@pytest.mark.parametrize(
    ("below", "text"),
    [
        ("", ""),
        ("\n\n  one\r\n\r\ntwo\n\n", "  one\n\ntwo\n"),
        ("\none\n\n-- \nAna Ruiz\n", "one\n"),
        ("\n\nSent from my iPhone\n", ""),
    ],
)
def test_input_is_what_the_sender_wrote(below, text):
    assert worker.input_of(below) == text
