import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from claude_mail.config import envfile
from claude_mail.errors import SettingsError
from claude_mail.service import envwriter

AWKWARD = st.text(st.sampled_from(" '\"\\#$={}nt%“”é") | st.characters(min_codepoint=32, codec="utf-8"))


@given(AWKWARD, AWKWARD)
@example("ends in \\", "a #b")
@example("${HOME}", "' # '")
def test_any_password_reads_back_and_can_be_replaced(tmp_path_factory, first, second):
    file = tmp_path_factory.getbasetemp() / "round-trip.env"
    file.write_text("A=1\nMAIL_PASSWORD=old # mine\nB='2'\n")
    for password in (first, second):
        envwriter.update(file, {"MAIL_PASSWORD": password})
        assert envfile.read(file) == {"A": "1", "MAIL_PASSWORD": password, "B": "2"}
        assert file.read_text().endswith(" # mine\nB='2'\n")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("# top\n\nexport A = old  # why\n# B=no\n", "# top\n\nexport A=new  # why\n# B=no\n"),
        ("A=a#b\n", "A=new\n"),
        ("A=#b\n", "A=new\n"),
        ("A= # later\n", "A=new # later\n"),
        ('A="x # y"# z', "A=new # z\n"),
        ("A=1\nA=2\n", "A=new\nA=new\n"),
        ("\ufeffB=1\r\n# end", "B=1\n# end\nA=new\n"),
        ("B=1\n\nGONE=x\nC=2\n", "B=1\n\nC=2\nA=new\n"),
    ],
)
def test_only_the_value_changes(tmp_path, before, after):
    file = tmp_path / ".env"
    file.write_bytes(before.encode())
    envwriter.update(file, {"A": "new", "GONE": None})
    assert file.read_text() == after


def test_the_file_becomes_private_and_a_link_stays_a_link(tmp_path):
    target, link = tmp_path / "dotfiles.env", tmp_path / ".env"
    target.write_text("A=1\n")
    target.chmod(0o644)
    link.symlink_to(target)
    envwriter.update(link, {"A": "2"})
    assert link.is_symlink()
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("A=2\n", 0o600)
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("value", ["a\nREQUIRE_AUTH_PASS=false", "a\udcff"])
def test_a_value_that_cannot_be_a_line_is_refused(value):
    with pytest.raises(SettingsError, match="MAIL_PASSWORD holds"):
        envwriter.check("MAIL_PASSWORD", value)
