"""Real DKIM signatures, and a resolver that reads their keys from a dictionary, with no server."""

from claude_mail.demo.sender import Signer


class Keys(Signer):
    """Pass it as the gate's resolver. `sign` publishes each key in `records` (name: TXT texts)."""

    def __init__(self):
        super().__init__()
        self.queries = []
        self.failing = False

    def txt(self, name):
        from claude_mail.gate.resolver import DnsOutage

        self.queries.append(name)
        if self.failing:
            raise DnsOutage(f"no answer for {name}")
        return list(self.records.get(name.rstrip(".").lower(), []))
