"""A commands folder with a real key, beside a worker's rig or in a mail world."""

import shutil
from pathlib import Path

import pytest

from claude_mail.pipelines.shelf import Shelf
from support.gpg import Keyring

EXAMPLES = Path(__file__).parents[2] / "examples" / "commands"


@pytest.fixture(scope="module")
def ring():
    with Keyring() as ring:
        ring.owner = ring.new_key("owner@example.org", subkey=True)
        ring.other = ring.new_key("other@example.org")
        yield ring


class Commands:
    """`host` is a Rig or a World."""

    def __init__(self, host, ring, monkeypatch):
        self._host = host
        host.configure(OWNER_PGP_KEY=ring.owner)
        monkeypatch.setenv("GNUPGHOME", str(ring.home))
        if hasattr(host, "environ"):
            usual = host.environ()
            monkeypatch.setattr(host, "environ", lambda: usual | {"GNUPGHOME": str(ring.home)})
        self.folder = host.settings().home / "commands"
        self.folder.mkdir()

    def write(self, name, text):
        (self.folder / f"{name}.yaml").write_text(text)

    def sign(self, *names):
        shelf = Shelf(self._host.settings())
        for name in names:
            shelf.sign(*shelf.draft(name))

    def add(self, **commands):
        for name, text in commands.items():
            self.write(name, text)
        self.sign(*commands)

    def add_examples(self):
        shutil.copytree(EXAMPLES, self.folder, dirs_exist_ok=True)
        self.sign(*(file.stem for file in EXAMPLES.glob("*.yaml")))
