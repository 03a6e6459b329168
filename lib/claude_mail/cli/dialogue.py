"""Questions for a person. They go to stderr, and are asked only at a terminal."""

import getpass
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress

from claude_mail.cli.output import progress, tell, wrap
from claude_mail.errors import Problem, UsageError
from claude_mail.logs import log
from claude_mail.text import printable


class Terminal:
    def __init__(self, wanted: bool) -> None:
        self.present = wanted and sys.stdin.isatty() and sys.stderr.isatty()

    def say(self, text: str) -> None:
        if self.present:
            tell(text)
        else:
            log.info("%s", printable(text))

    def doing(self, what: str) -> AbstractContextManager[None]:
        return progress(what)

    def ask(self, question: str, flag: str, check: Callable[[str], str], default: str = "") -> str:
        if not self.present:
            if default:
                return default
            raise _missing(question, flag)
        while True:
            if answer := self._read(f"{question}{default and f' [{default}]'}: ") or default:
                try:
                    return check(answer)
                except Problem as problem:
                    self.say(f"  {problem}")

    def ask_secret(self, question: str, flag: str) -> str:
        if not self.present:
            raise _missing(question, flag)
        try:
            while not (answer := getpass.getpass(f"{question} (not shown): ")):
                pass
        except EOFError:
            raise _left() from None
        return answer

    def confirm(self, question: str, default: bool) -> bool:
        """With nobody to ask, the answer is no."""
        while self.present:
            answer = self._read(f"{question} [{'Y/n' if default else 'y/N'}] ").lower()
            if answer in ("", "y", "yes", "n", "no"):
                return answer.startswith("y") if answer else default
        return False

    def _read(self, prompt: str) -> str:
        above, newline, last = wrap(printable(prompt), sys.stderr).rstrip().rpartition("\n")
        print(above, end=newline, file=sys.stderr)
        with suppress(ImportError):
            import readline  # noqa: F401 (it gives `input` the arrow keys)
        try:
            if sys.stdout.isatty():  # which is where line editing draws its prompt
                return input(f"{last} ").strip()
            print(last, end=" ", file=sys.stderr, flush=True)
            return input().strip()
        except EOFError:
            raise _left() from None


def _missing(question: str, flag: str) -> UsageError:
    return UsageError(f"with no terminal to ask at, give {flag}: {question}")


def _left() -> Problem:
    print(file=sys.stderr)
    return Problem("stopped, with a question unanswered")
