"""The mailbox tools as an agent reaches them: through the command line, or through MCP's own client.

Both are called as `face("read", uid=3)`, which returns the result or raises `Failed` with the message.
`face.heard` is everything that the agent was told.
"""

import json
from contextlib import contextmanager
from email.message import EmailMessage

from claude_mail.demo.world import COMMAND

LABEL = "tester"
BEN, CARA, DAN, STRANGER = "ben@work.example", "cara@work.example", "dan@work.example", "eve@else.example"
CONTACTS = f"""
[[contact]]
name = "Ben Okri"
address = "{BEN}"
aliases = ["ben"]
permissions = "rw-"

[[contact]]
name = "Diaz, Cara"
address = "{CARA}"
permissions = "r--"

[[contact]]
name = "Dan"
address = "{DAN}"
permissions = "-w-"
"""


class Failed(Exception):
    pass


def add_contacts(world):
    (world.env_file.parent / "contacts.toml").write_text(CONTACTS)


def put(world, body="Hello.", subject="Hello", sender=BEN, folder="INBOX", **options):
    return world.deliver(world.mail(body, subject, sender, **options), folder)


def put_files(world, files, sender=BEN, text="See the files.", html=None):
    mail = EmailMessage()
    mail["From"], mail["To"], mail["Subject"] = sender, world.bot, "Files"
    mail["Date"], mail["Message-ID"] = "Mon, 01 Jan 2024 10:00:00 +0000", "<files@work.example>"
    mail.set_content(text)
    if html:
        mail.add_alternative(html, subtype="html")
    for name, data in files.items():
        mail.add_attachment(data, "application", "octet-stream", filename=name)
    return world.deliver(world.sign(mail.as_bytes(policy=mail.policy.clone(linesep="\r\n"))))


def stored(world, folder):
    """Each mail's bytes and flags, by UID."""
    with world.client(folder) as client:
        found = client.fetch(client.search("ALL"), ["BODY.PEEK[]", "FLAGS"])
    return {uid: (data[b"BODY[]"], set(data[b"FLAGS"]) - {b"\\Recent"}) for uid, data in found.items()}


def ran(world, *args, **options):
    """A person's command, which must succeed, as JSON."""
    done = world.run(*args, "--json", **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


class Cli:
    def __init__(self, world):
        self._world, self._previews, self._identity, self.heard = world, {}, [], ""

    def __call__(self, tool, **arguments):
        if tool == "send_preview":
            preview = self("send", **arguments, preview=True)
            self._previews[preview["token"]] = arguments
            return preview
        if tool == "send_draft":
            return self("send", **self._previews[arguments["token"]], **arguments)
        if tool == "switch_identity":
            self("stats", identity=arguments["name"])
            self._identity = ["--identity", arguments["name"]]
            return {"identity": arguments["name"]}
        words = [tool, *arguments.pop("uids", ())]
        words += [arguments.pop(name) for name in ("uid", "query") if name in arguments]
        for name, value in arguments.items():
            for item in value if isinstance(value, list) else [value]:
                words.append(f"--{name.replace('_', '-')}" + ("" if item is True else f"={item}"))
        done = self._world.run(*words, *self._identity, "--json", env={"CLAUDE_MAIL_AGENT": LABEL})
        self.heard += done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        if done.returncode:
            raise Failed(done.stderr)
        return json.loads(done.stdout)


class Mcp:
    def __init__(self, portal, client):
        self._portal, self._client, self.heard = portal, client, ""

    def __call__(self, tool, **arguments):
        result = self._portal.call(self._client.call_tool, tool, arguments)
        [content] = result.content
        self.heard += content.text
        if result.is_error:
            raise Failed(content.text)
        return json.loads(content.text)

    def tools(self):
        return self._portal.call(self._client.list_tools).tools


@contextmanager
def mcp_client(command, env, cwd):
    from anyio.from_thread import start_blocking_portal
    from mcp import Client, StdioServerParameters

    server = StdioServerParameters(command=str(command[0]), args=list(command[1:]), env=env, cwd=cwd)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(server)) as client:
        yield Mcp(portal, client)


def mcp_face(world, label=LABEL):
    return mcp_client([*COMMAND, "mcp"], world.environ() | {"CLAUDE_MAIL_AGENT": label}, world.home)
