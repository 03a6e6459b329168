"""Tells a signature from more of the message.

Each line must have a signature's shape, and none may read like an order. "Frankfurt" has the shape of a
name too, so before a go a name needs more: it is the sender's, follows a sign-off, or heads a card.
"""

import re
import unicodedata
from collections.abc import Sequence
from itertools import takewhile

from claude_mail.mail.text.openers import RULE

MAX_LINES = 100
_LONGEST = 3000  # a legal notice can be one line

_UNSEEN = dict.fromkeys(
    (0xAD, 0xFEFF, 0xFFFC, *range(0x200B, 0x2010), *range(0x202A, 0x202F), *range(0x2060, 0x206A))
)
_DELIMITER = r"-- ?|—|–|__"
_DECORATION = (
    r"\[(?:image|cid):[^\]]*\]|\[https?://[^\]]*\]|<(?:https?|mailto|tel):[^<>]*>|\((?:https?://)[^()]*\)|\*"
)

_PRODUCT = (
    r"iphone|ipad|ipod|android|galaxy|samsung|blackberry|huawei|xiaomi|pixel|xperia|outlook|yahoo|proton|aol"
    r"|gmx|web\.de|mail|superhuman|spark|thunderbird|tuta|nine|phone|mobil|móvil|celular|handy|tablet|watch"
    r"|telefon|courrier|correo|windows|ios|mac|device|app|почт|телефон"
)
_SENT = (
    r"sent (?:securely )?(?:from|via|with|using)|envoyé|enviad[oa]|inviato|verzonden|verstuurd|sendt|skickat"
    r"|lähetetty|wysłan[eo]|odesl[áa]n[oé]|trimis|dikirim|được gửi|gesendet|отправлено|надіслано|στάλθηκε"
    r"|أُ?رسلت?|נשלח"
)
_MODEL = (
    rf"\S*(?:{_PRODUCT}|\d)\S*|for|on|with|by|at&t|the|an|pro|max|secure|wireless|lte|\w+ network"
    r"|p[aeo]\w{{1,2}}"
    r"|f[üö]r|voor|для"
)
_DEVICE = (
    rf"(?:{_SENT}) (?:\S+ ){{0,5}}\S*(?:{_PRODUCT})\S*(?> (?:{_MODEL})(?![^ ,.])){{0,8}}"
    r"(?:[,.]? (?:- )?(?:please )?(?:excuse|pardon|forgive|sorry for|apologies for) [\w ]{0,20}"
    r"(?:brevity|typos)(?: and typos)?)?\.?"
    rf"|(?:von|mit|diese nachricht wurde) .{{0,30}}(?:{_PRODUCT}).{{0,40}} gesendet\.?"
    r"|(?:\w+ )?(?:outlook|bluemail|typeapp) \w+ (?:ios|android|mac)(?: beziehen| herunterladen| downloaden)?"
    r"|iphone\S{0,14}(?: küldve| gönderildi)|(?:iphone|ipad)から送信|outlook for \w+ ?を(?:入手|取得)"
    r"|(?:发自|来自|從|从|获取|取得|나의|내) ?[\w ]{0,25}(?:iphone|ipad|outlook|galaxy|android|手机"
    r"|邮箱)[\w ]{0,15}|yahoo mail: search, organi[sz]e, conquer|sent on the go\.?"
)
# Whole lines that many signatures carry, although they are worded like orders or conditions.
_STOCK = (
    r"(?:book|schedule) (?:a (?:meeting|call|demo)|(?:some |a )?time)(?: with me| to meet with me)?"
    r"|we(?:['’]| a)re hiring|secured with tuta(?:nota| mail)?"
    r"|(?:please )?do(?: not|n['’]t) print this e-?mail(?: unless (?:you really need to|necessary))?"
    r"|(?:i work flexibly(?:,| and|\.) )?(?:i )?do(?: not|n['’]t) expect (?:a reply|a response|you to reply)"
    r" outside (?:of )?your (?:own )?(?:normal |usual )?(?:working )?hours"
)
_SIGN_OFF = (
    r"(?:(?:many |with )?thanks?(?: you)?(?: a lot| again| so much| in advance)?|thx|cheers|br|rgds"
    r"|yours|(?:(?:with )?(?:very )?(?:best|kind|kindest|warm|warmest) )?(?:regards|wishes)"
    r"|(?:all the )?best|warmly|(?:yours )?(?:sincerely|truly|faithfully)|take care|talk soon|danke"
    r"|vielen dank|[lv]g|mfg|mvh|(?:mit )?(?:(?:freundlich|best|viel|lieb|herzlich|schön)en? )?gr[uü](?:ß"
    r"|ss)(?:en?)?|merci|cdlt|(?:bien )?cordialement|bien à (?:vous|toi)|amicalement|gracias"
    r"|(?:un )?saludos?(?: cordiales)?|atentamente|obrigad[oa]|abraços?|atenciosamente|cumprimentos|grazie"
    r"|(?:cordiali |distinti )?saluti|ciao|bedankt|(?:met )?(?:vriendelijke )?groet(?:en|jes)?"
    r"|(?:med )?(?:v[eä]nn?liga? )?h[iä]ls(?:en|ning(?:ar)?)|ta[ck]k?|(?:ystävällisin )?terveisin|kiitos"
    r"|pozdrawiam|s pozdravem|üdvözlettel|saygılarımla|спасибо|с уважением|з повагою|谢谢|祝好"
    r"|よろしくお願い(?:いた)?します|감사합니다)"
)
_CONTACT = (
    r"\w@\w|https?://|www\.|\w\.(?:com|org|net|io|example)\b"
    r"|(?<![\d-])(?!\d{4}-\d\d-)\d(?:[ ()./-]{0,2}\d){6}"
)
_PARTICLES = (
    r"of|and|at|for|the|de[lnr]?|la|le|du|da|di|dos|v[ao]n|für|und|et|y|bin|al|he/him|she/her|they/them"
)

# Words that turn an approval into something else, wherever they stand.
_TURNS = (
    r"\b(?:but|except|wait|actually|instead|skip|don['’]?t|never ?mind|cancel|abort|hang on|option"
    r"|before you|p\.?s|btw|oops|aber|außer|warte|mais|sauf|attends|pero|excepto|espera|tranne|aspetta|maar"
    r"|behalve|но|кроме|подожди|step|steps|push|deploy|merge|commit|rebase)\b"
)
_SECOND_THOUGHTS = (
    r"but|except|wait|actually|skip|don['’]?t|do not|only|not|stop|hold (?:on|off)|unless|p\.?s|aber|mais"
    r"|pero"
)
_HEDGES = (
    r"\b(?:not|never|only|just|unless|until|after|before|if|when|once|without|then|also|later|tomorrow"
    r"|tonight|stop|hold|undo|ignore|nope|i|nicht|nur|erst|nein|ohne|wenn|pas|seulement|non|sans|solo|sólo"
    r"|não|niet|alleen|inte|ikke|nie|не|нет|только|staging|prod|dry.?run)\b|\bno\b(?![.:]| ?\d)|\?(?!\w)"
    r"|[不别別勿只但仅僅]|ないで|だけ|말고|하지"
)
_ORDERS = (
    r"(?:and|or|please|use|run|make|do|leave|keep|delete|remove|drop|add|send|tell|check|try|fix|change|set"
    r"|rename|revert|omit|exclude|avoid|see|call|get|start|update|ask|let|be|to|on|in|for|with"
    r"|go)\b(?![-.:])|(?:at|by|um|à) \d"
)
# A lone capitalised word is taken for a name, unless it is one of these.
_NOT_NAMES = (
    r"\b(?:production|live|tests?|testing|dev|main|master|branch|local|locally|first|second|third|last|one"
    r"|two|three|all|both|none|now|today|soon|maybe|perhaps|slowly|carefully|partially|quietly|force|away"
    r"|back|home|ahead|that|this|it|on|off|out|up|yet|we|you|halt|disregard|postpone|item|number"
    r"|origin|sorry|hmm+|oh|kidding|joke|wrong|later|pause|next|morgen|demain|mañana|\w+[sinr]day)\b"
)
_WORK = r"\b(?:repo|repository|branch|production|staging|database|tests?|build|command|i)\b"
_LEGAL = (
    r"confiden[tc]|privileg|intended|recipient|addressee|in error|by mistake|prohibited|unauthori[sz]ed"
    r"|disclaimer|liabilit|virus|registered|company n[ou]|notify (?:the sender|us)|legally|vertraulich"
    r"|empfänger|adressat|irrtümlich|destinata|erreur|riservat|vertrouwelijk|geadresseerde|personal data"
    r"|privacy|environment|\bprint|originated|external|caution|click|sitz|copyright|©|rights reserved"
    r"|\bvat\b|geschäftsführ|amtsgericht|handelsregister|\bhrb\b|конфиденц|получател|unsubscribe|mailing list"
)
_STAMPED = r"all rights reserved|registered (?:in|office)|© ?\d{4}"
_ROLES = (
    r"engineer|developer|manager|director|head of|lead\b|founder|officer|analyst|designer|consultant"
    r"|scientist|\bc[eotfi]o\b|\bvp\b"
)
_COMPANY = r"\b(?:corp|corporation|inc|ltd|limited|llc|llp|plc|gmbh)\b"
_ABOUT_MAIL = (
    r"mail|messag|mensa|nachricht|bericht|courriel|communication|attachment|sender|information|cop(?:y|ies"
    r"|ying)|opinions|views|thank you|company|office|delete it|kopieren|weitergabe|interdit|prohibid|сообщени"
)


def tidy(line: str) -> str:
    """As it looks: no characters that take no room, and single spaces."""
    if len(line) > _LONGEST:
        return line.strip()
    return " ".join((line if line.isascii() else line.translate(_UNSEEN)).split())


def is_delimiter(line: str) -> bool:
    return bool(re.fullmatch(_DELIMITER, line))


def is_device_line(line: str) -> bool:
    """Such as "Sent from my iPhone", and nothing more."""
    text = _plain(line).lower()
    names = [*_PRODUCT.replace("\\", "").split("|"), "手机", "邮箱", "on the go"]
    if len(text) >= 150 or not any(name in text for name in names):  # the pattern takes 10 ms to compile
        return False
    return bool(re.fullmatch(_DEVICE, text)) and not re.search(f"{_TURNS}|{_HEDGES}", text)


def is_afterthought(line: str) -> bool:
    """Whether the line opens as a person does who takes something back."""
    return bool(
        re.match(
            rf"[> ]*(?:(?:and|oh|ok|no|sorry|hmm|edit|please)\W+)?(?:{_SECOND_THOUGHTS})\b",
            line[:200].lower(),
        )
    )


def is_footer(lines: Sequence[str]) -> bool:
    """Lenient: whether text below a quote only closes the mail. The caller keeps that text either way.

    A lone name is not enough, since "Postgres" under a question is an answer.
    """
    text = "\n".join(map(_plain, lines[:MAX_LINES])).strip()
    first = text.partition("\n")[0]
    if not first or is_delimiter(first) or re.match(RULE, first) or is_device_line(first):
        return True
    signed = re.fullmatch(rf"{_SIGN_OFF}\W*", first.lower()) and len(text) < 60
    card = "\n" in text and re.search(f"{_CONTACT}|^{_SIGN_OFF}", text.lower()) and _Card(True).takes(first)
    return bool(signed or card or len(set(re.findall(_LEGAL, text.partition("\n\n")[0].lower()))) > 1)


def is_closing(lines: Sequence[str], sender: str) -> bool:
    """As `is_signature`, but anyone's name will do, and anything may follow a `-- ` line."""
    above = list(takewhile(lambda line: not is_delimiter(line), lines))
    return is_signature(above) or is_signature(above, sender)


def is_signature(lines: Sequence[str], sender: str | None = None) -> bool:
    """Strict: whether these lines, after the message's last word, add nothing to it.

    `sender` is the From header, decoded. With None, whatever has the shape of a name is one.
    """
    if sum(map(bool, lines)) > MAX_LINES or any(len(line) > _LONGEST for line in lines):
        return False
    text = "\n".join(map(_plain, lines)).strip()
    card = _Card(bool(re.search(_CONTACT, text)), sender)
    for paragraph in filter(None, re.split(r"\n{2,}", text)):
        rest = paragraph.split("\n")
        card.official = bool(re.search(f"{_CONTACT}|{_ROLES}|{_COMPANY}", paragraph.lower()))
        while rest and not _is_notice(rest):
            if not card.takes(rest.pop(0)):
                return False
    return True


class _Card:
    """A signature, line by line: what may come next depends on what has come."""

    def __init__(self, detailed: bool, sender: str | None = None) -> None:
        self.detailed = detailed  # there is a phone number or address somewhere in it
        self.sender = sender
        self.official = False  # this paragraph has such details, a job title or a company
        self.guessed = False  # so its first line was taken for a name
        self.delimited = self.signed_off = self.named = False

    def takes(self, line: str) -> bool:
        if is_delimiter(line):
            self.delimited = True
            return True
        if not line or re.fullmatch(RULE, line) or is_device_line(line):
            return True
        if re.fullmatch(rf"(?:{_STOCK})[.!:]?(?: https?://\S+)?", line.lower()):
            return True
        closing = re.match(
            rf"{_SIGN_OFF}(?: ?(?:[/&,]|and|und) ?{_SIGN_OFF})*(?:[,.!。]+ ?| |$)", line.lower()
        )
        if self.guessed and (closing or _is_own(line, self.sender or "")):
            return False  # the signature only starts here
        if closing:
            self.signed_off = True
            line = line[closing.end() :]
            if line in ("", ":)", ":-)", "🙂", "😊", "🙏", "👍"):
                return True
        written, line = line, re.sub(r"^(?:--?|[–—~]|//?|i\. ?[AV]\.|ppa\.) ?", "", line)
        lower = line.lower()
        if re.search(f"{_TURNS}|{_HEDGES}", re.sub(r"\S+[@/]\S+|www\.\S+", "", lower)) or re.match(
            _ORDERS, lower
        ):
            return False
        if (not self.named or " " not in line) and re.search(_NOT_NAMES, re.split("[,|@/]", lower)[0]):
            return False
        if self.named:
            return self._is_detail(line)
        self.named = True
        if re.fullmatch(r"\w+|\S+@\S+", line) and _is_own(written, self.sender or ""):  # even "ana"
            return True
        return self._is_name(line) and self._is_vouched_for(written)

    def _is_vouched_for(self, line: str) -> bool:
        if self.sender is None or self.delimited or _is_own(line, self.sender):
            return True
        if self.signed_off:
            return not re.fullmatch(r"[A-Z]+", line)  # "EU"
        self.guessed = not re.search(_COMPANY, line.lower())
        return self.official and len(_words(line)) > 1

    def _is_name(self, line: str) -> bool:
        name, *more = re.split(r" ?[|·•,] ?| [-–—] | (?=[(<])", line, maxsplit=1)
        if self.delimited and (re.search(_CONTACT, line) or _capitalised(line)):
            return self._is_detail(line) or line.isalpha()
        words = name.split()
        if not re.fullmatch(r"[^\W\d](?:[^\W\d]|[ .'’&-])*", name) or len(words) > 5:
            return False
        expected = self.delimited or self.signed_off or (self.detailed and not name[0].islower())
        most = 4 if self.delimited else 1 if name[0].islower() else 2  # "ana", or a script with no capitals
        fits = _capitalised(name) or (expected and len(words) <= most and not re.search(_WORK, name.lower()))
        return fits and all(map(self._is_detail, more))

    def _is_detail(self, line: str) -> bool:
        """A title, company, address or number."""
        if not re.search(rf"[^\W\d]{{2}}|{_CONTACT}", line):  # "2" might be a pick
            return False
        if _capitalised(re.sub(r"(?<!\S)(?=\S*(?:[\d@/:]|\.\w))\S+", "", line)):
            return len(line) < 200
        if re.search(f"{_NOT_NAMES}|{_WORK}", line.lower().replace(" us on ", " ")):
            return False
        if line[0].islower():  # "mobile: 555 0100"
            return (
                bool(re.search(_CONTACT, line) or self.delimited)
                and len(re.findall(r"\b[a-z]+\b(?![.@/])", line)) < 5
            )
        # Mottoes and office hours are usual under a delimiter.
        short = all(len(part.split()) < 7 for part in re.split("[|·•,]", line)) and line[-1] not in ".!"
        return self.delimited or (short and (self.detailed or bool(re.search(_ROLES, line.lower()))))


def _is_own(line: str, sender: str) -> bool:
    """Whether the line opens with the sender's name, a short form of it, their initials or address."""
    names = _words(re.sub(r"@\S*", "", sender))
    words = [word for word in _words(re.split("[,|(<]", line)[0]) if word not in ("dr", "prof")]
    if not words or "@" in line.split()[0]:
        return line.lower() in re.findall(r"[^\s<>]+@[^\s<>]+", sender.lower())
    letters, first = "".join(words), words[0]
    if "".join(name[0] for name in names).startswith(letters):
        return len(letters) > 1 or not line[0].isalpha()  # "-A", since a bare "A" might be a choice
    short_form = len(first) > 2 or not first.isascii()
    return any(name == first or (short_form and name.startswith(first)) for name in names)


def _words(text: str) -> list[str]:
    """Without case or accents."""
    bare = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text[:200].casefold()))
    return re.findall(r"[^\W\d_]+", bare)


def _capitalised(text: str) -> bool:
    words = re.findall(r"[^\W\d]\S*", text)
    return all(word[0].isupper() or re.fullmatch(_PARTICLES, word.strip("(),")) for word in words)


def _is_notice(lines: Sequence[str]) -> bool:
    """A legal notice or list footer: each sentence is about the mail, and none is about the work."""
    text = " ".join(lines).lower()
    if len(text) < 12 or not re.search(f"{_LEGAL}|{_ABOUT_MAIL}|notice|hinweis", lines[0].lower()):
        return False
    about_itself = re.match(
        r"\W*(?:this|diese|ce|este|please (?:consider the|do not print this)) (?:e-?mail|mes|men|nachr|env)",
        text,
    )
    if len(set(re.findall(_LEGAL, text))) + bool(about_itself or re.search(_STAMPED, text)) < 2:
        return False
    if re.search(f"{_TURNS}|{_WORK}", re.sub(r"but (?:is )?not limited|steps to", "", text)):
        return False
    whole = re.sub(r"(?i)\b(?:no|nr|inc|ltd|co|st|dr|e\.g|i\.e)\. (?=[\da-z])", "", " ".join(lines))
    return all(map(_is_boilerplate, re.split(r"(?<=[.!?]) ", whole)))


def _is_boilerplate(sentence: str) -> bool:
    text = sentence.lower()
    if re.match(_ORDERS, text) and not text.startswith(("please ", "do not ", "to ", "for ", "in ")):
        return False
    if re.search(rf"{_LEGAL}|{_ABOUT_MAIL}|^www\.\S+$", text):
        return True
    return _capitalised(sentence) and bool(re.search(_COMPANY, text))


def _plain(line: str) -> str:
    return tidy(re.sub(_DECORATION, "", line[:_LONGEST])).strip("| ")
