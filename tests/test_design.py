"""The shape that docs/architecture.md promises."""

import re
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parent.parent
PACKAGE = ROOT / "lib" / "claude_mail"


def test_an_empty_pass_loads_nothing_that_only_work_needs(world):
    world.run("poll")
    said = world.run("poll", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    loaded = set(re.findall(r"\| +([\w.]+)$", said, re.MULTILINE))
    heavy = {"argparse", "dkim", "jinja2", "markdown_it", "smtplib", "psutil", "claude_mail.gate"}
    assert "imapclient" in loaded and not loaded & heavy


def test_links_in_the_docs_lead_somewhere():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    links = [
        (page, link) for page in pages for link in re.findall(r"\]\(([\w./-]+)(?:#.*?)?\)", page.read_text())
    ]
    assert links and [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def sources():
    return {file.relative_to(PACKAGE): file.read_text() for file in PACKAGE.rglob("*.py")}


def test_the_journals_sql_and_rows_stay_in_its_package():
    pattern = r"journal\.(rows?|value|get|insert|update)\(|requests\.where\(|import .*\bRow\b"
    outside = {file: text for file, text in sources().items() if file.parts[0] != "journal"}
    assert [file for file, text in outside.items() if re.search(pattern, text)] == []


def test_a_public_class_name_means_one_thing():
    names = Counter(
        name for text in sources().values() for name in re.findall(r"(?m)^class ([A-Z]\w*)", text)
    )
    assert [name for name, count in names.items() if count > 1] == []
