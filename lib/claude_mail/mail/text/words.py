"""The names that callers of `written` and `signoffs` still use."""

from claude_mail.mail.text import written
from claude_mail.mail.text.signoffs import without_signature
from claude_mail.mail.text.wording import BUTTON, CODE, Word

__all__ = ["BUTTON", "CODE", "Word", "recognise", "without_signature"]


def recognise(text: str, subject: str = "", sender: str = "") -> Word | None:
    return written.read(text, subject, sender, bot="", in_thread=True).word
