"""How many mails five everyday jobs cost the owner, in a first week and a second, on default settings.

Everything is real but the model, `gh` and the owner, who answers each list with `go always`.
"""

import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from rig import TOOLS, Row

from claude_mail.demo.world import World
from support import talk
from support.forge import Forge
from support.mock_api import MockApi, bash
from support.rig import git


class Model:
    """Makes its calls in order. After a go it repeats those that were refused a host, as it is told to."""

    def __init__(self, api: MockApi, commands: list[str]) -> None:
        self._api, self._commands = api, commands
        self._calls: list[dict] = []

    def take_turn(self) -> None:
        if self._calls:
            results = zip(self._commands, map(self._api.result, self._calls), strict=True)
            self._commands = [command for command, result in results if "Exit code" in result]
        self._calls = list(map(bash, self._commands))
        self._api.script(*self._calls)


def _week(forge: Forge, week: int) -> dict[str, list[str]]:
    return {
        "Fix it, push and open a pull request": [
            f"git switch -c fix-{week} && echo {week} > fix.txt && git add -A && git commit -m Fix",
            f"git push -u origin fix-{week}",
            "gh pr create --fill",
        ],
        "Read CI and the reviews": ["gh pr checks 2>&1", "gh pr view --comments"],
        "Add a Python dependency": [forge.pip_install(sys.executable, f"tiny{week}")],
        "Add a JavaScript dependency": [f"{forge.npm_install(f'tiny{week}')} && git commit -am Depend"],
        "Fetch, merge and push": ["git fetch origin", "git merge --no-edit origin/main", "git push"],
    }


def _mails(world: World, api: MockApi, subject: str, commands: list[str]) -> int:
    model, mails = Model(api, commands), 1
    model.take_turn()
    reply = talk.exchange(world, subject, subject=f"[ok:{world.phrase}] {subject}")
    while re.search(f"see list {talk.CODE}", talk.text(reply)):
        model.take_turn()
        reply, mails = talk.answer(world, reply, "go always"), mails + 1
        assert mails < 5, talk.text(reply)
    return mails


def five_jobs(_delay: float = 0.0) -> Iterator[Row]:
    claude = min(
        TOOLS.glob("node_modules/@anthropic-ai/claude-code-*/claude"), key=lambda p: "musl" in str(p)
    )
    with (
        tempfile.TemporaryDirectory() as folder,
        World(Path(folder, "world")) as world,
        MockApi() as api,
        Forge(Path(folder, "forge"), world.home) as forge,
    ):
        api.attach(world, claude)
        # Only so that the stand-in `gh` and this Python's pip are found.
        world.configure(AGENT_PATH=forge.bin, SANDBOX_READ=f"{sys.prefix}, {sys.base_prefix}")
        forge.project(work := world.workspace)
        for week, name in enumerate(("first", "second"), 1):
            forge.colleague_pushes(f"Theirs {week}")
            counts = [
                _mails(world, api, f"{job} ({week})", calls) for job, calls in _week(forge, week).items()
            ]
            pushed = git(forge.remote, "log", "--format=%s", f"fix-{week}")
            assert f"Theirs {week}" in pushed and pushed.count("Depend") == week, pushed
            assert (work / f"vendor/tiny{week}.py").exists() and (
                work / f"node_modules/tiny{week}/ran"
            ).exists()
            assert len(forge.gh_log.read_text().splitlines()) == 3 * week
            each = " + ".join(map(str, counts))
            yield Row(
                f"Five everyday jobs, {name} week", f"{sum(counts)} mails", "5, with no go at all", each
            )


if __name__ == "__main__":
    for row in five_jobs():
        print(" | ".join(row))
