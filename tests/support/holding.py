"""Having the stand-in ask for a go."""

from support import stand_in as agent
from support.talk import exchange

BOB = "bob@work.example"


def hold(world, *commands, saying="I need a go.", body="Do it", **options):
    """A single word stands for a command that adds it to the file `ran`."""
    commands = [c if " " in c else f"echo {c} >> ran" for c in commands]
    agent.script(world, *(agent.call("Bash", command=c) for c in commands), agent.say(saying))
    return exchange(world, body, **options)
