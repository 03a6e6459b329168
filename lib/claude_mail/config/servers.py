"""How to reach and log in to a mail server."""

import ipaddress
import re
from typing import NamedTuple

from claude_mail.config.secrets import Secret
from claude_mail.config.values import Values
from claude_mail.errors import SettingsError

HOST_NAME = r"[\w-]{1,63}(\.[\w-]{1,63})*\.?"
_TLS_BY_PORT = dict.fromkeys((993, 465), "tls") | dict.fromkeys((143, 587, 25, 2525, 2587), "starttls")
_PORT_BY_TLS = {"IMAP": (993, 143), "SMTP": (465, 587)}


class Server(NamedTuple):
    prefix: str  # of its settings: IMAP, SMTP or FALLBACK_SMTP
    host: str
    port: int
    tls: str  # tls, starttls or none
    user: str
    secret: Secret
    ca_file: str

    @property
    def oauth(self) -> bool:
        return self.secret.name == "MAIL_OAUTH"

    def credential(self) -> str:
        """A token is asked for at each login, because tokens expire."""
        return self.secret.reveal(fresh=self.oauth)

    def __str__(self) -> str:
        return f"{self.prefix} server {self.host}:{self.port}"


def server(values: Values, prefix: str, preset: str, user: str, secret: Secret, ca_file: str) -> Server:
    """Whichever of port and TLS mode is not set follows from the other."""
    preset_host, preset_port, preset_tls = (preset or "::").split(":")
    host = values.text(f"{prefix}_HOST", preset_host)
    if not host:
        raise SettingsError(f"{prefix}_HOST is not set, and the provider is not one we know (MAIL_PROVIDER)")
    if not re.fullmatch(rf"(?a){HOST_NAME}|[0-9a-fA-F]*(:[0-9a-fA-F]*){{2,7}}", host):
        raise SettingsError(f"{prefix}_HOST must be a host name alone, with the port in {prefix}_PORT")
    port = values.number(f"{prefix}_PORT", 0, least=0, most=65535)
    usual_tls = _TLS_BY_PORT.get(port, preset_tls or "tls")
    tls = values.choice(f"{prefix}_TLS", ("tls", "starttls", "none"), usual_tls)
    if tls == "none" and not is_loopback(host):
        raise SettingsError(
            f"{prefix}_TLS=none would send the password in the clear: it is for loopback only"
        )
    usual_port = int(preset_port) if tls == preset_tls else _PORT_BY_TLS[prefix[-4:]][tls != "tls"]
    return Server(prefix, host, port or usual_port, tls, user, secret, ca_file)


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
