"""IMAP, by pymap, in memory. It has only INBOX, keeps no keywords and knows no special-use folders."""

import asyncio
from argparse import Namespace
from contextlib import suppress

from proxyprotocol.sock import SocketInfoLocal
from pymap.backend.dict import Config, Login
from pymap.imap import IMAPServer
from pymap.user import UserMetadata
from pysasl.hashing import Cleartext

from claude_mail.demo.loopback import HOST, Account, Listener

_LONGEST_LINE = 1 << 20


class _Config(Config):
    @property
    def greeting(self) -> bytes:
        return b"Ready"  # pymap's own asks the system's DNS for this machine's name


class ImapServer(Listener):
    def __init__(self, account: Account) -> None:
        super().__init__()
        self._context = account.context() if account.tls == "tls" else None
        config = _Config(
            Namespace(proxy_protocol=None),
            host=HOST,
            port=0,
            demo_data=False,
            demo_user=account.user,
            demo_password=account.password,
            ssl_context=account.context(),
            tls_enabled=account.tls == "starttls",
            hash_context=Cleartext(),  # a real hash takes 200 ms at each login
            invalid_user_sleep=0,
        )
        login = Login(config)
        login.users_dict[account.user] = UserMetadata(config, account.user, password=account.password)
        self._pymap = IMAPServer(login, config)

    async def _listen(self) -> asyncio.Server:
        return await asyncio.start_server(self._talk, HOST, self.port, ssl=self._context, limit=_LONGEST_LINE)

    async def _talk(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        transport = writer.transport
        self._transports.add(transport)
        # A client may hang up at any moment. During STARTTLS, asyncio then leaves the writer with no
        # transport, and closing or collecting it raises AttributeError.
        with suppress(OSError, EOFError, AttributeError):
            await self._pymap(reader, writer, SocketInfoLocal(transport))
        vars(writer)["_transport"] = writer.transport or transport
        self._transports.discard(transport)
