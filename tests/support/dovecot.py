"""A private Dovecot 2.3, as root or not: `World(folder, Dovecot)`, or the `dovecot_world` fixture.

It keeps keywords, takes XOAUTH2 (the token is the password), and has Sent, Drafts, Trash, Archive and
Junk by special use. `restart(extra)` adds lines to its configuration, and `load` adds mail in bulk.
"""

import grp
import itertools
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import time
import weakref
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

from claude_mail.demo.loopback import HOST

SPECIAL = ("Sent", "Drafts", "Trash", "Archive", "Junk")
CONFIG = """\
base_dir = {root}/run
state_dir = {root}/state
log_path = {root}/log
protocols = imap
listen = {host}
default_login_user = {user}
default_internal_user = {user}
default_internal_group = {group}
first_valid_uid = 1
first_valid_gid = 0
ssl = {ssl}
ssl_cert = <{root}/server.pem
ssl_key = <{root}/server.pem
disable_plaintext_auth = no
auth_mechanisms = plain login xoauth2
auth_failure_delay = 0
mail_location = maildir:{root}/mail
mail_fsync = never
mail_max_userip_connections = 100
passdb {{
  driver = passwd-file
  args = {root}/passwd
}}
userdb {{
  driver = static
  args = uid={uid} gid={gid} home={root}/mail
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  chroot =
  service_count = 0
  inet_listener imap {{
    port = {plain_port}
  }}
  inet_listener imaps {{
    port = {tls_port}
  }}
}}
namespace inbox {{
  inbox = yes
  separator = /
{mailboxes}
}}
"""
MAILBOX = "  mailbox {0} {{\n    auto = subscribe\n    special_use = \\{0}\n  }}"


@cache
def program():
    """None unless it is 2.3, since 2.4 has another configuration language."""
    path = shutil.which("dovecot", path=f"{os.environ.get('PATH', '')}:/usr/sbin:/usr/local/sbin")
    return path if path and subprocess.check_output([path, "--version"]).startswith(b"2.3") else None


def require():
    import pytest

    if not program():
        pytest.skip("Dovecot 2.3 is not installed (Debian: dovecot-imapd)")


class Dovecot:
    def __init__(self, account):
        self.port = 0
        self._account = account
        self._extra = ""
        self._process = None
        self._numbers = itertools.count(1)
        # Dovecot serves no mail as root, and pytest's folders are private and too long for a socket.
        self._user = pwd.getpwuid(os.getuid()) if os.getuid() else pwd.getpwnam("nobody")
        self.root = Path(tempfile.mkdtemp(prefix="dovecot-", dir="/tmp"))
        weakref.finalize(self, shutil.rmtree, self.root, ignore_errors=True)
        self.root.chmod(0o755)
        self._make(self.root / "mail")
        shutil.copy(account.certificate, self.root / "server.pem")
        (self.root / "passwd").write_text(f"{account.user}:{{PLAIN}}{account.password}\n", "utf-8")

    def start(self):
        if self._process:
            return
        for port in [self.port] if self.port else (_free_port() for _ in range(5)):  # another may take it
            if self._serve(port):
                self.port = port
                return
        raise RuntimeError(f"Dovecot did not start: {(self.root / 'stderr').read_text()}")

    def stop(self):
        """Like a crash: asked politely, Dovecot takes a second and lets its clients stay."""
        if self._process:
            family = psutil.Process(self._process.pid).children(recursive=True)
            self._process.kill()
            self._process.wait()
            for child in family:
                with suppress(psutil.NoSuchProcess):
                    child.kill()
            while _listens(self.port):
                time.sleep(0.005)
            shutil.rmtree(self.root / "run", ignore_errors=True)
            self._process = None

    def restart(self, extra=""):
        self.stop()
        self._extra = extra
        self.start()

    def load(self, mails, folder="INBOX", seen=True):
        """Write mails (bytes, with CRLF) straight into the Maildir. They get their UIDs in this order."""
        maildir = self.root / "mail" / ("" if folder == "INBOX" else f".{folder}")
        for made in (maildir, maildir / "cur", maildir / "new", maildir / "tmp"):
            self._make(made)
        now, flags = int(time.time()), "S" if seen else ""
        for raw in mails:
            name = f"{now}.M{next(self._numbers):09}.bulk,S={len(raw)},W={len(raw)}:2,{flags}"
            with open(f"{maildir}/cur/{name}", "wb") as file:
                file.write(raw)

    def _make(self, folder):
        folder.mkdir(exist_ok=True)
        os.chown(folder, self._user.pw_uid, self._user.pw_gid)

    def _serve(self, port):
        tls = self._account.tls
        config = CONFIG.format(
            root=self.root,
            host=HOST,
            user=self._user.pw_name,
            group=grp.getgrgid(self._user.pw_gid).gr_name,
            uid=self._user.pw_uid,
            gid=self._user.pw_gid,
            ssl="no" if tls == "none" else "yes",
            plain_port=0 if tls == "tls" else port,
            tls_port=port if tls == "tls" else 0,
            mailboxes="\n".join(MAILBOX.format(use) for use in SPECIAL),
        )
        (self.root / "dovecot.conf").write_text(f"{config}{self._extra}\n")
        with (self.root / "stderr").open("w") as errors:
            command = [program(), "-F", "-c", self.root / "dovecot.conf"]
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=errors, stderr=errors)
        while process.poll() is None:
            if (self.root / "run" / "master.pid").exists() and _listens(port):
                self._process = process
                return True
            time.sleep(0.005)
        return False


def ordinary_mails(count, to="claude@bot.example"):
    """Small, distinct mails for `load`: "Report N" from one of 50 senders, a minute apart."""
    for number in range(1, count + 1):
        date = time.strftime("%a, %d %b %Y %H:%M:%S +0000", time.gmtime(1_700_000_000 + 60 * number))
        yield (
            f"From: Person {number % 50} <person{number % 50}@elsewhere.example>\r\nTo: {to}\r\n"
            f"Subject: Report {number}\r\nDate: {date}\r\nMessage-ID: <{number}@elsewhere.example>\r\n"
            f"\r\nThe figures for week {number}.\r\n"
        ).encode()


def _free_port():
    with socket.create_server((HOST, 0)) as probe:
        return probe.getsockname()[1]


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
