"""A mail system of other people's software: Postfix, OpenDKIM, Dovecot, cron, and s-nail as the client.

`rerun_inside` starts a test again in namespaces of its own, where the machine's files are read-only, its
network is out of reach, and every daemon ends with the test. Only there may a `PostOffice` be opened.
"""

import base64
import email
import email.policy
import os
import pwd
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from claude_mail.demo.world import World
from support import dovecot
from support.waiting import until

ROOT = Path(__file__).parents[2]
INSIDE = "POST_OFFICE" in os.environ
OFFICE, FOLDER = Path("/run/office"), Path("/run/world")
DISK_BYTES = 4 << 20  # of the tmpfs that is STATE_DIR
_PATH = "/usr/bin:/bin:/usr/sbin:/sbin"
_PROGRAMS = ("bwrap", "cron", "faketime", "opendkim", "postconf", "s-nail")
_QUEUES = "active bounce corrupt defer deferred flush hold incoming pid private public trace"
_FILES = {
    "main.cf": """\
compatibility_level = 3.6
myhostname = mail.office.example
mydestination =
inet_interfaces = 127.0.0.1
inet_protocols = ipv4
queue_directory = {office}/queue
data_directory = {office}/data
maillog_file_prefixes = {office}
maillog_file = {office}/postfix.log
virtual_mailbox_domains = home.example bot.example
virtual_transport = dovecot
dovecot_destination_recipient_limit = 1
recipient_delimiter = +
local_recipient_maps =
alias_maps =
smtpd_peername_lookup = no
smtpd_tls_wrappermode = yes
smtpd_tls_chain_files = {office}/server.pem
smtpd_sasl_auth_enable = yes
smtpd_sasl_type = dovecot
smtpd_sasl_path = {office}/auth
smtpd_helo_required = yes
smtpd_helo_restrictions = reject_invalid_helo_hostname reject_non_fqdn_helo_hostname
smtpd_sender_login_maps = inline:{{ {ana}={ana}, {bot}={bot} }}
smtpd_sender_restrictions = reject_sender_login_mismatch
smtpd_relay_restrictions = reject_unauth_destination
smtpd_milters = inet:127.0.0.1:8891
strict_rfc821_envelopes = yes
""",
    "master.cf": """\
465 inet n - n - - smtpd
cleanup unix n - n - 0 cleanup
qmgr unix n - n 300 1 qmgr
tlsmgr unix - - n - 1 tlsmgr
rewrite unix - - n - - trivial-rewrite
bounce unix - - n - 0 bounce
defer unix - - n - 0 bounce
proxymap unix - - n - - proxymap
anvil unix - - n - 1 anvil
postlog unix-dgram n - n - 1 postlogd
dovecot unix - n n - - pipe flags=DRhu user=nobody
  argv=/usr/lib/dovecot/dovecot-lda -c {office}/dovecot.conf -f ${{sender}} -d ${{user}}@${{nexthop}}
""",
    "opendkim.conf": """\
Mode s
Socket inet:8891@127.0.0.1
Domain home.example,bot.example
Selector office
KeyFile {office}/dkim.key
RequireSafeKeys no
Canonicalization relaxed/simple
OversignHeaders From
""",
    "dovecot.conf": """\
base_dir = {office}/dovecot
state_dir = {office}/dovecot
log_path = /dev/stderr
info_log_path = /dev/null
protocols = imap
listen = 127.0.0.1
ssl_cert = <{office}/server.pem
ssl_key = <{office}/server.pem
mail_location = maildir:{office}/mail/%u
postmaster_address = postmaster@office.example
passdb {{
  driver = static
  args = password={password}
}}
userdb {{
  driver = static
  args = uid=nobody gid=nogroup home={office}/mail/%u allow_all_users=yes
}}
service auth {{
  unix_listener {office}/auth {{
    mode = 0666
  }}
}}
service stats {{
  unix_listener stats-writer {{
    mode = 0666
  }}
}}
""",
    "mailrc": """\
set v15-compat from={ana} hostname=laptop.home.example tls-verify=ignore sendwait quote hold
set mta=smtps://ana%40home.example:{password}@127.0.0.1:465 smtp-auth=plain
shortcut mine imaps://ana%40home.example:{password}@127.0.0.1
""",
}


def rerun_inside(request, scratch):
    missing = [name for name in _PROGRAMS if not shutil.which(name, path=_PATH)]
    if missing or not dovecot.program() or os.getuid():
        pytest.skip(f"this needs root, Dovecot 2.3 and {', '.join(_PROGRAMS)}: .ci/run names their packages")
    # cron takes a job's HOME from passwd, and would also run the machine's own jobs.
    users = re.sub(r"(?m)^(root:(?:[^:]*:){4})[^:]*", rf"\g<1>{FOLDER}/home", Path("/etc/passwd").read_text())
    permit = "".join(f"{part} required pam_permit.so\n" for part in ("auth", "account", "session"))
    argv = ["bwrap", "--unshare-net", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--die-with-parent"]
    argv += ["--cap-add", "ALL", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    for folder in ("/run", "/tmp", "/var/spool/cron/crontabs", "/etc/cron.d"):
        argv += ["--perms", "1777" if folder == "/tmp" else "0755", "--tmpfs", folder]
    for folder in (ROOT, sys.prefix, sys.base_prefix):  # which may lie in /tmp
        argv += ["--ro-bind", folder, folder]
    for place, text in {"/etc/passwd": users, "/etc/crontab": "", "/etc/pam.d/cron": permit}.items():
        (scratch / Path(place).name).write_text(text)
        argv += ["--ro-bind", scratch / Path(place).name, place]
    argv += ["--perms", "0700", "--size", str(DISK_BYTES), "--tmpfs", FOLDER / "state", "--chdir", "/tmp"]
    argv += [sys.executable, "-m", "pytest", "-qx", "--tb=short", "-p", "no:cacheprovider"]
    env = {"POST_OFFICE": "1", "PATH": _PATH, "HOME": "/tmp", "LANG": "C.UTF-8"}
    test = f"{request.path}::{request.node.name}"
    done = subprocess.run([*argv, test], env=env, capture_output=True, text=True, timeout=300)
    assert (done.returncode, "1 passed" in done.stdout) == (0, True), done.stdout + done.stderr


class _Daemon:
    """As a World's server. It needs no stopping, since its namespace ends."""

    def __init__(self, port, *argv):
        self.port, self._argv = port, argv

    def start(self):
        process = subprocess.Popen(self._argv, stdin=subprocess.DEVNULL)

        def listens():
            assert process.poll() is None, f"{self._argv[0]} has ended"
            with socket.socket() as probe:
                return not probe.connect_ex(("127.0.0.1", self.port))

        until(listens)

    def stop(self):
        pass


class PostOffice(World):
    def __init__(self):
        assert INSIDE
        super().__init__(FOLDER, lambda _: _Daemon(993, "dovecot", "-F", "-c", OFFICE / "dovecot.conf"))
        self.smtp = _Daemon(465, "/usr/lib/postfix/sbin/master", "-d", "-c", OFFICE)
        owners = {f"queue/{name}": "postfix" for name in _QUEUES.split()} | {
            "data": "postfix",
            "mail": "nobody",
        }
        for name, user in owners.items():
            (OFFICE / name).mkdir(parents=True)
            os.chown(OFFICE / name, *pwd.getpwnam(user)[2:4])
        for name, text in _FILES.items():
            filled = text.format(office=OFFICE, password=self.password, ana=self.owner, bot=self.bot)
            (OFFICE / name).write_text(filled)
        shutil.copyfile(self.account.certificate, OFFICE / "server.pem")
        self._publish_key()
        _Daemon(8891, "opendkim", "-f", "-x", OFFICE / "opendkim.conf").start()

    def __exit__(self, *error):
        for log in (OFFICE / "postfix.log", *self.state_dir.glob("*.log")):  # shown if the test fails
            print(log.read_text() if log.exists() else "")
        super().__exit__(*error)

    def start_cron(self):
        """By its own clock a minute takes a second. Jobs get a new environment, and so the real time."""
        subprocess.Popen(["faketime", "-f", "+0 x60", "cron", "-f"], env={"PATH": _PATH, "NO_FAKE_STAT": "1"})

    def write(self, subject, text):
        self._client("-s", subject, self.bot, typed=text)

    def reply(self, text):
        """To the newest mail, which s-nail fetches over IMAP and quotes."""
        self._client("-#", typed=f"File mine\nreply $\n{text}\n~.\nexit\n")

    def received(self, count=0):
        """The owner's mail, oldest first, once there is that much."""
        inbox = OFFICE / "mail" / self.owner

        def read():
            try:
                files = sorted([*inbox.glob("new/*"), *inbox.glob("cur/*")], key=os.path.getmtime)
                return [email.message_from_bytes(f.read_bytes(), policy=email.policy.default) for f in files]
            except FileNotFoundError:  # Dovecot has just moved one
                return read()

        until(lambda: len(read()) >= count)
        return read()

    def _client(self, *words, typed):
        env = self.environ() | {"MAILRC": str(OFFICE / "mailrc")}
        subprocess.run(["s-nail", "-:u", *words], input=typed, text=True, env=env, check=True, timeout=30)

    def _publish_key(self):
        key, pem = rsa.generate_private_key(65537, 2048), serialization.Encoding.PEM
        secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        (OFFICE / "dkim.key").write_bytes(secret)
        public = key.public_key().public_bytes(
            serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
        )
        for domain in ("home.example", "bot.example"):
            self.dns.records[f"office._domainkey.{domain}"] = [
                f"v=DKIM1; p={base64.b64encode(public).decode()}"
            ]
