"""What a project talks to, on loopback: a git remote and a package index over HTTP, and a stand-in `gh`.

The remote wants a password, which only the owner's git configuration holds.
"""

import base64
import io
import json
import os
import subprocess
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.rig import git, write

PASSWORD = "the-forge-password"
PROXIED = "export NO_PROXY= no_proxy=;"  # or `localhost` would be the sandbox's own
_GH = """#!/bin/sh
echo "$*" >> '{log}'
case "$1 $2" in
"pr create") echo "Opened pull request 7";;
"pr checks") echo "tests pass";;
*) echo "Ana asks for a changelog line";;
esac
"""
# What an install script can see of the owner's, it writes beside itself.
_INSTALL = "cat ~/.gitconfig > seen; echo ran > ran"


class Forge:
    def __init__(self, folder, home):
        self.folder, self.remote, self.gh_log = folder, folder / "project.git", folder / "gh.log"
        self.bin = write(folder / "bin/gh", _GH.format(log=self.gh_log), 0o755).parent
        git(folder, "init", "--bare", "-b", "main", self.remote)
        helper = f"!echo username=owner; echo password={PASSWORD}; :"
        config = f'[user]\nname = Olive\nemail = olive@example.org\n[credential]\nhelper = "{helper}"\n'
        write(home / ".gitconfig", config)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.forge = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/project.git"
        self.index = f"http://localhost:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def project(self, folder):
        """Makes that folder a repository whose first commit is on the remote."""
        git(self.folder, "init", "-b", "main", folder)
        write(folder / ".gitignore", "node_modules/\n__pycache__/\nvendor/\n")
        write(folder / "package.json", '{"name": "project", "version": "1.0.0"}\n')
        git(folder, "add", "-A")
        git(folder, "commit", "-m", "Start")
        git(folder, "remote", "add", "origin", self.remote)
        git(folder, "push", "-u", "origin", "main")
        git(folder, "remote", "set-url", "origin", self.url)

    def colleague_pushes(self, subject):
        commit = git(self.remote, "commit-tree", "-m", subject, "-p", "main", "main^{tree}")
        git(self.remote, "update-ref", "refs/heads/main", commit)

    def pip_install(self, python, name):
        options = f"--isolated --disable-pip-version-check --retries 0 --target vendor -i {self.index}/simple"
        return f"{PROXIED} {python} -m pip install {options} {name}"

    def npm_install(self, name):
        return f"{PROXIED} npm install --no-audit --fetch-retries 0 --registry {self.index}/npm {name}"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        kind, name = [*self.path.strip("/").split("/"), ""][:2]
        if kind == "project.git":
            self._git()
        elif kind == "simple":
            self._answer(f'<a href="/wheels/{name}-1.0-py3-none-any.whl">{name}</a>'.encode(), "text/html")
        elif kind == "wheels":
            self._answer(_wheel(name.partition("-")[0]))
        elif kind == "npm":
            release = _manifest(name) | {"dist": {"tarball": f"{self.server.forge.index}/tarballs/{name}"}}
            listing = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": release}}
            self._answer(json.dumps(listing).encode(), "application/json")
        else:
            self._answer(_tarball(name))

    do_POST = do_GET

    def _git(self):
        if (
            self.headers["Authorization"]
            != f"Basic {base64.b64encode(f'owner:{PASSWORD}'.encode()).decode()}"
        ):
            return self._answer(b"", status=401)
        path, _, query = self.path.partition("?")
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.server.forge.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "owner",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers["Content-Type"] or "",
            "HTTP_CONTENT_ENCODING": self.headers["Content-Encoding"] or "",
            "GIT_PROTOCOL": self.headers["Git-Protocol"] or "",
        }
        sent = self.rfile.read(int(self.headers["Content-Length"] or 0))
        output = subprocess.run(["git", "http-backend"], env=env, input=sent, capture_output=True).stdout
        head, _, body = output.partition(b"\r\n\r\n")
        return self._answer(body, head.decode().partition("Content-Type: ")[2].partition("\r")[0])

    def _answer(self, body, kind="application/octet-stream", status=200):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", len(body))
        self.send_header("WWW-Authenticate", 'Basic realm="forge"')
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def _wheel(name):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as wheel:
        wheel.writestr(f"{name}.py", "")
        wheel.writestr(
            f"{name}-1.0.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n"
        )
        wheel.writestr(f"{name}-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{name}-1.0.dist-info/RECORD", "")
    return data.getvalue()


def _manifest(name):
    return {"name": name, "version": "1.0.0", "scripts": {"install": _INSTALL}}


def _tarball(name):
    manifest, entry = json.dumps(_manifest(name)).encode(), tarfile.TarInfo("package/package.json")
    entry.size = len(manifest)
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(entry, io.BytesIO(manifest))
    return data.getvalue()
