"""A gate with real settings and keys but no servers, and mail written byte for byte."""

import itertools
import time
from email.utils import formatdate

import dkim

from claude_mail.config.places import Identity
from claude_mail.config.settings import Settings
from claude_mail.demo.sender import key_pair
from claude_mail.gate.locks import Gate
from claude_mail.gate.verdict import Fate
from support.signing import Keys

BOT, OWNER, PHRASE = "claude@bot.example", "owner@example.com", "plum-kettle-42"
SUBJECT = f"[ok:{PHRASE}] Check the build"
USUAL_FIELDS = "from:to:cc:subject:date:message-id:in-reply-to:references:content-type"
NOW, HOUR, DAY = int(time.time()), 3600, 86400
_numbers = itertools.count()


def mail(body="Is it green?\r\n", date=NOW, **fields):
    """`In_Reply_To="…"` sets In-Reply-To, and None leaves a field out. Nothing is encoded or checked."""
    usual = {"From": OWNER, "To": BOT, "Subject": SUBJECT, "Date": formatdate(date)}
    usual |= {"Message_ID": f"<{next(_numbers)}@example.com>", "Content_Type": "text/plain; charset=utf-8"}
    lines = [
        f"{name.replace('_', '-')}: {value}\r\n"
        for name, value in (usual | fields).items()
        if value is not None
    ]
    return "".join([*lines, "\r\n", body]).encode()


class Keeper:
    """It is also the gate's memory, and remembers what passes."""

    def __init__(self, folder):
        self.folder, self.keys = folder, Keys()
        self.values = {"MAIL_ADDRESS": BOT, "ALLOWED_SENDERS": OWNER, "SECRET_PHRASE": PHRASE}
        self.digests, self.sent, self.threads = set(), set(), {}

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def settings(self):
        return Settings(Identity("test", self.folder / ".env", "test"), self.values, {})

    def gate(self):
        return Gate(self.settings(), self, self.keys)

    def judge(self, raw, arrived=NOW, **options):
        verdict = self.gate().judge(raw, arrived, **options)
        if verdict.fate is Fate.PASS:
            self.digests.update(verdict.digests)
        assert PHRASE not in repr((verdict.reason, verdict.checks, verdict.trust))
        return verdict

    def outcome(self, raw, arrived=NOW, **options):
        """`pass`, or a fate and a lock such as `ignore auth`."""
        verdict = self.judge(raw, arrived, **options)
        return f"{verdict.fate.value} {verdict.lock}".strip()

    def sign(self, raw, h=USUAL_FIELDS, d="example.com", a="rsa-sha256", c="relaxed/relaxed", key="", **tags):
        """With any tags, even those that `dkim.sign` will not write. `key` is added to the DNS record."""
        kind = "ed25519" if a.startswith("ed25519") else "rsa2048"
        private, record = key_pair(kind)
        self.keys.records[f"{kind}._domainkey.{d}".lower()] = [record + key]
        signer = dkim.DKIM(raw, signature_algorithm=a.encode())
        signer.hasher = dkim.HASH_ALGORITHMS[a.encode()]
        policy = dkim.CanonicalizationPolicy.from_c_value(c.encode())
        body = signer.hasher(policy.canonicalize_body(signer.body)[: tags.get("l")]).digest()
        tags = {"v": 1, "a": a, "c": c, "d": d, "s": kind, **tags, "h": h.replace(":", " : ")}
        fields = [(name.encode(), str(value).encode()) for name, value in tags.items()]
        fields += [(b"bh", dkim.base64.b64encode(body)), (b"b", b"0" * 60)]
        names = h.lower().encode().split(b":")
        return (
            b"DKIM-Signature: "
            + signer.gen_header(fields, names, policy, b"DKIM-Signature", _load(kind, private))
            + raw
        )

    def seen(self, digests):
        return not self.digests.isdisjoint(digests)

    def ours(self, message_id):
        return message_id in self.sent

    def desk_of(self, sender, message_ids):
        return next((self.threads[sender, i] for i in message_ids if (sender, i) in self.threads), None)


def _load(kind, private):
    import nacl.signing

    if kind == "ed25519":
        return nacl.signing.SigningKey(dkim.base64.b64decode(private))
    return dkim.parse_pem_private_key(private)
