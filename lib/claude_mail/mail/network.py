"""What IMAP and SMTP connections share: verified TLS, a timeout, and the meaning of a socket's errors."""

import os
import socket
import ssl
from contextlib import suppress
from functools import cache
from typing import Any

from claude_mail.config.servers import Server
from claude_mail.errors import Problem, SettingsError, Unreachable
from claude_mail.text import one_line

CONNECT_TIMEOUT = 15  # until logged in
TIMEOUT = 60  # of silence after that
# The codes of RFC 5530, and providers' own words, for a fault that ends by itself.
PASSING = (
    r"(?i)UNAVAILABLE|INUSE|\[(?:LIMIT|SERVERBUG|OVERQUOTA|THROTTLED)\]|socket error|too many|temporar"
    r"|\blater\b|try again in|throttl|(?:bandwidth|rate|connection) limit|not connected|system error"
    r"|(?:internal|server|backend) (?:error|problem)|maximum number of connections|\bbusy\b|overload"
    r"|maintenance|shutting down|timed? ?out|service (?:is )?not available"
)
_PUBLIC_CAS = 50  # a folder with fewer, such as Homebrew's, holds only those that its owner added


@cache
def tls_context(ca_file: str) -> ssl.SSLContext:
    """It trusts the system's CAs, and those in `ca_file` too."""
    # A hashed folder is read one certificate at a time, where the bundle costs 20 ms to load whole.
    paths = ssl.get_default_verify_paths()
    hashed = sum(name.endswith(".0") for name in os.listdir(paths.capath)) if paths.capath else 0
    lazy = hashed >= _PUBLIC_CAS and paths.openssl_cafile_env not in os.environ
    context = ssl.create_default_context(capath=paths.capath if lazy else None)
    try:
        if ca_file:
            context.load_verify_locations(ca_file)
    except OSError as error:
        raise SettingsError(f"TLS_CA_FILE: cannot load {ca_file}: {error.strerror}") from None
    return context


def connect(server: Server) -> socket.socket:
    """With TLS on, unless the server starts without."""
    context = None if server.tls == "none" else tls_context(server.ca_file)
    try:
        host: Any = server.host.encode("ascii" if server.host.isascii() else "idna")  # text would load idna
        line = socket.create_connection((host, server.port), CONNECT_TIMEOUT)
        line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or some servers stall 40 ms a command
        return context.wrap_socket(line, server_hostname=host) if context and server.tls == "tls" else line
    except (OSError, UnicodeError) as error:
        raise explain(server, error) from None


def forget_errors() -> None:
    """Call after a failure. Some Pythons leave a broken pipe in this thread's OpenSSL error queue, where it
    breaks the next connection too if another thread made that one. Starting a handshake empties the queue.
    """
    with suppress(ssl.SSLError):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.wrap_bio(ssl.MemoryBIO(), ssl.MemoryBIO(), server_hostname="localhost").do_handshake()


def explain(server: Server, error: Exception) -> Problem:
    forget_errors()
    if isinstance(error, ssl.SSLCertVerificationError):
        return SettingsError(
            f"{server}: its certificate is not trusted ({error.verify_message}). For a private CA set "
            "TLS_CA_FILE; with python.org's macOS build, run its Install Certificates.command"
        )
    if isinstance(error, ssl.SSLError) and error.reason == "WRONG_VERSION_NUMBER":
        return SettingsError(f"{server} does not start with TLS: try {server.prefix}_TLS=starttls")
    return Unreachable(f"cannot reach {server}: {one_line(str(error), 200) or type(error).__name__}")
