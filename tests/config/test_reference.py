"""The code, .env.example and docs/settings.md say the same."""

import re
from pathlib import Path

import pytest

from claude_mail.config.providers import PROVIDERS
from claude_mail.config.settings import NAMES

ROOT = Path(__file__).parents[2]
EXAMPLE = (ROOT / ".env.example").read_text()
PAGE = (ROOT / "docs/settings.md").read_text()
REFERENCE = PAGE.partition("## Reference")[2].partition("## Secrets")[0]


def test_both_list_every_setting_once():
    assert sorted(re.findall(r"(?m)^#?(\w+)=", EXAMPLE)) == sorted(NAMES)
    first_cells = re.findall(r"(?m)^\| (`.*?) \|", REFERENCE)
    assert sorted(re.findall(r"\w+", " ".join(first_cells))) == sorted(NAMES)


def test_the_example_starts_with_the_four_settings():
    assert re.findall(r"(?m)^(\w+)=$", EXAMPLE) == list(NAMES[:4])


def test_every_line_of_the_example_can_be_switched_on(typed):
    found = typed("\n".join(re.findall(r"(?m)^#(\w+=.*)", EXAMPLE)))
    found.require_locks()
    assert [server.host for server in found.smtp] == ["mail.example.org", "smtp.resend.com"]


def in_force(found):
    plain = {key: value for key, value in vars(found).items() if key not in ("values", "secrets", "contacts")}
    return plain, found.imap[:4], found.smtp[0][:4]


@pytest.mark.parametrize(
    "defaults",
    [
        re.findall(r"(?m)^#(\w+)=(?!.*e\.g\.)(.*)", EXAMPLE),
        re.findall(r"(?m)^\| `(\w+)` \| `([^`A]*)` \|", REFERENCE),
    ],
    ids=["example", "page"],
)
def test_the_stated_defaults_are_the_real_ones(typed, defaults):
    assert len(defaults) > 10
    assert in_force(typed("\n".join(map("=".join, defaults)))) == in_force(typed())


def test_the_providers_page_lists_every_preset():
    page = (ROOT / "docs/providers.md").read_text()
    for provider in PROVIDERS.values():
        host, believed = provider.imap.partition(":")[0], "yes" if provider.stamp_trusted else "no"
        assert f"| `{provider.name}` | {host} | {believed} |".replace("  ", " ") in page
