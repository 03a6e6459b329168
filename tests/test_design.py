"""The shape that docs/architecture.md promises."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
PACKAGE = ROOT / "lib" / "claude_mail"
LAYERS = (
    "cli mcp service demo poll mailbox workers gate mail templates memory journal config logs text errors"
)


def imports(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("claude_mail"):
            yield from (f"{node.module}.{alias.name}".split(".")[1] for alias in node.names)


def test_imports_point_down():
    rank = {name: number for number, name in enumerate(LAYERS.split())}
    upward = [
        (str(file.relative_to(PACKAGE)), name)
        for file in PACKAGE.rglob("*.py")
        for name in imports(file)
        if rank.get(name, 99) < rank.get(file.relative_to(PACKAGE).parts[0].removesuffix(".py"), -1)
    ]
    assert upward == []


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
