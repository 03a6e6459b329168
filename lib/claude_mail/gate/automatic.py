"""Mail that no person wrote. A vacation reply passes all three locks, so it must be told by its marks."""

import re

from claude_mail.mail.headers import Head
from claude_mail.mail.text.client_phrases import REPLY_PREFIXES

_MARKER_FIELDS = ("List-Id", "X-Autoreply", "X-Autorespond", "X-Autoresponder", "X-Failed-Recipients")
_BULK = ("bulk", "junk", "list", "auto_reply")
# A subject that starts with one of these and a colon is a responder's.
_RESPONDERS = (
    "auto|auto reply|auto-reply|autoreply|auto response|auto-response|autoresponse|automatic reply"
    "|automatic response|automated reply|automated response|out of office|out of the office|out-of-office"
    "|out of office autoreply|out of office reply|vacation reply|undeliverable|automatische antwort"
    "|abwesenheitsnotiz|unzustellbar|réponse automatique|non remis|respuesta automática|risposta automatica"
    "|resposta automática|automatisch antwoord|automatiskt svar|automatisk svar|autosvar"
    "|automaattinen vastaus|odpowiedź automatyczna|automatyczna odpowiedź|automatická odpověď"
    "|automatická odpoveď|automatikus válasz|răspuns automat|otomatik yanıt|αυτόματη απάντηση"
    "|автоматический ответ|автоответ|автоматична відповідь|自動応答|自動返信|自动答复|自动回复|自動回覆"
    "|자동 회신|תשובה אוטומטית|رد تلقائي"
)
# A person might start a subject so too, as in "Read: the logs".
_AMBIGUOUS = (
    "read|not read|delivered|accepted|declined|tentative|away|vacation|on vacation|on leave|ooo"
    "|i am out of the office|i'm out of the office|i am away|gelesen|nicht gelesen|abwesend|abwesenheit"
    "|lu|non lu|absence|absent|leído|no leído|fuera de la oficina|letto|non letto|fuori sede|fuori ufficio"
    "|lida|lido|ausente|gelezen|afwezig|läst|frånvaro|прочитано|已读|開封済み"
)
_QUOTED_SUBJECT = rf"\[ok:|(?:{REPLY_PREFIXES}) ?:"


def mark(head: Head) -> str:
    """What shows the mail to be automatic, or nothing."""
    if any(_first_word(value) != "no" for value in head.all("auto-submitted")):
        return "it has an Auto-Submitted field"
    if field := next((name for name in _MARKER_FIELDS if head.all(name.lower())), ""):
        return f"it has the field {field}"
    if any(_first_word(value) in _BULK for value in head.all("precedence") + head.all("x-precedence")):
        return "its Precedence field marks it as bulk"
    if head.get("return-path").replace(" ", "") == "<>" or head.content_type == "multipart/report":
        return "it is a bounce or a receipt"
    return "its subject starts like an automatic reply or a receipt" if _has_robot_subject(head) else ""


def _first_word(value: str) -> str:
    return re.split(r"[\s;(]", value.lower(), maxsplit=1)[0]


def _has_robot_subject(head: Head) -> bool:
    subject = head.subject.lower().replace("：", ":").lstrip("[(* ")
    responders = _RESPONDERS.split("|")
    if ":" in subject and subject.partition(":")[0].strip() in responders:
        return True
    for start in (*responders, *_AMBIGUOUS.split("|")):
        rest = subject.removeprefix(start)
        # A robot answers a mail, so it refers to one or puts its words before that one's subject.
        # A person who answers starts with "Re:".
        label = rest != subject and re.match(r" ?[:\])*–-]+(?!\w) ?|:| (?=re:)", rest)
        if label and (head.references or re.match(_QUOTED_SUBJECT, rest[label.end() :])):
            return True
    return False
