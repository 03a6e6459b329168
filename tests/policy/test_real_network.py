"""This machine, as commands in the real sandbox reach it."""

import ensurepip
import json
import shutil
import socketserver
import sys
import tarfile
import threading
import zipfile
from contextlib import ExitStack
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from claude_mail.policy import standalone
from claude_mail.records import Workspace
from support.mock_api import bash
from support.rig import git, write

pytestmark = pytest.mark.usefixtures("sandboxed")

OWN_SERVER = """import http.server as h, threading, urllib.request
server = h.HTTPServer(("127.0.0.1", 0), h.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
print("own server:", urllib.request.urlopen(f"http://localhost:{server.server_port}/own.py").status)
"""
DIRECT = """import socket, sys
for port in sys.argv[1:]:
    try:
        print(port, socket.create_connection(("localhost", int(port))).recv(99).decode())
    except OSError:
        print(port, "closed")
"""


class Greeter(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.sendall(b"greets first")


@pytest.fixture
def serve():
    with ExitStack() as stack:

        def start(handler):
            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler))
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
            stack.callback(server.shutdown)
            return server.server_port

        yield start


def test_pip_npm_and_git_reach_this_machine_once_granted(rig, api, serve):
    if not shutil.which("npm"):
        pytest.skip("this needs npm")
    _, remote = rig.repository("../elsewhere")
    git(remote, "update-server-info")
    with zipfile.ZipFile(rig.folder / "tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    with tarfile.open(rig.folder / "dep.tgz", "w:gz") as tar:
        package = write(rig.folder / "package.json", json.dumps({"name": "dep", "version": "1.0.0"}))
        tar.add(package, "package/package.json")
    url = f"http://127.0.0.1:{serve(partial(SimpleHTTPRequestHandler, directory=rig.folder))}"
    rig.configure(SANDBOX_HOSTS="127.0.0.1")
    write(rig.workspace / "own.py", OWN_SERVER)
    write(rig.workspace / "package.json", "{}")
    bundled = Path(ensurepip.__file__).parent.glob("_bundled/pip*.whl")
    pip = next((f"'{sys.executable}' '{wheel}/pip'" for wheel in bundled), "python3 -m pip")
    work = bash(
        f"{pip} install -q --no-index -f {url} --target libs tiny; npm install --no-audit {url}/dep.tgz; "
        f"git clone -q {url}/remote.git cloned; python3 own.py"
    )
    api.script(work)
    assert rig.run().held == ()
    for name in ("libs/tiny.py", "node_modules/dep/package.json", "cloned/notes.txt"):
        assert (rig.workspace / name).exists(), api.result(work)
    assert "own server: 200" in api.result(work)


def test_listed_ports_are_reached_directly_and_no_other(rig, api, serve):
    listed, other = serve(Greeter), serve(Greeter)
    rig.configure(SANDBOX_PORTS=listed)
    write(rig.workspace / "own.py", OWN_SERVER)
    write(rig.workspace / "direct.py", DIRECT)
    proxied = f"import urllib.request as u; u.urlopen('http://localhost:{other}')"
    api.script(
        work := bash(f'python3 direct.py {listed} {other}; python3 own.py; no_proxy= python3 -c "{proxied}"')
    )
    rig.run()
    assert f"{listed} greets first\n{other} closed" in api.result(work)
    assert "own server: 200" in api.result(work) and "Error 403" in api.result(work)


def test_a_command_with_no_agent_is_under_the_same_rules(rig, serve):
    source, _ = rig.repository(".")
    checkout = rig.settings().layout.checkouts / "own"
    git(rig.folder, "clone", "--no-hardlinks", source, checkout)
    private = [
        write(folder / ".env", "CANARY") for folder in (rig.home / "other", rig.folder, checkout.parent / "x")
    ]
    write(rig.folder / "site/page", "from a granted host\n")
    web = serve(partial(SimpleHTTPRequestHandler, directory=rig.folder / "site"))
    listed, other = serve(Greeter), serve(Greeter)
    rig.configure(
        SANDBOX_HOSTS="127.0.0.1",
        SANDBOX_PORTS=listed,
        AGENT_ENV="ANTHROPIC_API_KEY",
        ANTHROPIC_API_KEY="CANARY",
    )
    write(checkout / "direct.py", DIRECT)
    script = f"""python3 direct.py {listed} {other}; curl -s http://127.0.0.1:{web}/page
    curl -fsS http://localhost:{web}/page
    env; cat {" ".join(f"'{path}'" for path in (*private, rig.config / ".env"))}
    echo x > '{source}/notes.txt'; echo x > .git/hooks/pre-push
    mkdir "$UV_CACHE_DIR" && touch made; exit 3"""
    done = standalone.run(rig.job(workspace=Workspace(checkout, source)), script, rig.supervisor)
    said = done.stdout.decode()
    assert f"{listed} greets first\n{other} closed\nfrom a granted host" in said
    assert "error: 403" in said and "CANARY" not in said
    assert (done.code, git(source, "status", "-s")) == (3, "")
    assert (checkout / "made").exists() and not (checkout / ".git/hooks/pre-push").exists()
