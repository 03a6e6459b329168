"""Failures that a person can act on. Each class stands for a remedy; each message names its cure."""


class Problem(Exception):
    """Shown as one line, with exit status 1 and no traceback."""


class UsageError(Problem):
    """The command line is wrong: exit status 2."""


class SettingsError(Problem):
    """A setting, or a file beside the settings, needs fixing."""


class Unreachable(Problem):
    """A server is down, mute or hung up. Trying again later may work."""


class LoginRefused(Problem):
    """A server answered and turned our credentials down."""


class JournalProblem(Problem):
    """Nothing can be recorded, so nothing more may be done."""
