"""Tells a device line or a plain name card from more of the message.

Each line must have such a shape, and none may read like an order. "Frankfurt" has the shape of a name
too, so before a go a name needs more: it is the sender's, follows a sign-off, or heads a card.
Any other signature must be learned; see `our_words`.
"""

import re
import unicodedata
from collections.abc import Collection, Sequence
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
    r"|ส่งจาก ?\S{0,12} ?(?:ของฉัน)?"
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
    r"|tonight|assuming|provided|pending|subject to|approv\w+|confirm\w*|requir(?:es?|ed)|need(?:s|ed)?|must"
    r"|should|sign.?off|decides?|beforehand|afterwards|anyway|back.?up first|\d+ (?:min|hour|day)\w*"
    r"|from now|stop|hold|undo|ignore|nope|i|nicht|nur|erst|nein|ohne|wenn|pas|seulement|non|sans|solo|sólo"
    r"|não|niet|alleen|inte|ikke|nie|не|нет|только|staging|prod|dry.?run)\b|\bno\b(?![.:]| ?\d)|\?(?!\w)"
    r"|[不别別勿只但仅僅]|ないで|だけ|말고|하지"
)
_ORDERS = (
    r"(?:and|or|please|use|run|make|do|leave|keep|delete|remove|drop|add|send|tell|check|try|fix|change|set"
    r"|rename|revert|omit|exclude|avoid|see|call|get|start|update|ask|let|be|to|on|in|for|with"
    r"|go|cc|ping|notify|from|as)\b(?![-.:])|(?:at|by|um|à) \d"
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
_ROLES = (
    r"engineer|developer|manager|director|head of|lead\b|founder|officer|analyst|designer|consultant"
    r"|scientist|\bc[eotfi]o\b|\bvp\b"
)
_COMPANY = r"\b(?:corp|corporation|inc|ltd|(?<=\w )limited|llc|llp|plc|gmbh)\b|株式会社|有限公司"
_OFFICIAL = f"{_CONTACT}|{_ROLES}|{_COMPANY}"
_POSTAL = r"\d{5}|\d{4} \w|, .*\d{4}|^\d+ \w+ \w|\b[a-z]{1,2}\d\w? \d[a-z]{2}\b"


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


def is_sign_off(line: str) -> bool:
    return bool(re.match(rf"{_SIGN_OFF}\b", line[:200].lower()))


def has_hedge(line: str, known: Collection[str]) -> bool:
    """Whether it has a word such as "not" or "only", other than these."""
    hedges = re.findall(
        f"{_TURNS}|{_HEDGES}", re.sub(r"\S+@\S+|\b(?:[Nn]o dia|I)\b", "", line[:_LONGEST]).lower()
    )
    return any(hedge not in known for hedge in hedges)


def without_signature(text: str) -> str:
    """For a program's input, so only what a client adds by itself: a `-- ` block or a device line."""
    lines = text.rstrip().split("\n")
    for at in range(len(lines) - 1, max(0, len(lines) - MAX_LINES), -1):
        line = lines[at].replace("\xa0", " ").removesuffix("\r")
        if line == "-- " or (line == "--" and is_signature(lines[at:])):
            del lines[at:]
            break
    if len(lines) > 1 and is_device_line(lines[-1]):
        lines.pop()
    return "\n".join(lines).rstrip()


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
    return bool(signed or card or _is_notice(text.partition("\n\n")[0]))


def is_closing(lines: Sequence[str], sender: str) -> bool:
    """For a word that does no harm: also anyone's name, a legal notice, or anything under a `-- ` line."""
    above = "\n".join(takewhile(lambda line: not is_delimiter(line), lines))
    rest = "\n\n".join(text for text in above.split("\n\n") if not _is_notice(text)).split("\n")
    return is_signature(rest) or is_signature(rest, sender)


def _is_notice(paragraph: str) -> bool:
    return len(set(re.findall(_LEGAL, paragraph[:_LONGEST].lower()))) > 1


def is_signature(lines: Sequence[str], sender: str | None = None) -> bool:
    """Strict: whether these lines, after the message's last word, add nothing to it.

    `sender` is the From header, decoded. With None, whatever has the shape of a name is one.
    """
    if sum(map(bool, lines)) > MAX_LINES or any(len(line) > _LONGEST for line in lines):
        return False
    text = "\n".join(map(_plain, lines)).strip()
    card = _Card(bool(re.search(_CONTACT, text)), sender)
    for paragraph in filter(None, re.split(r"\n{2,}", text)):
        card.official = bool(re.search(_OFFICIAL, paragraph.lower()))
        if not all(map(card.takes, paragraph.split("\n"))):
            return False
    return sender is None or not card.loose


class _Card:
    """A signature, line by line: what may come next depends on what has come."""

    def __init__(self, detailed: bool, sender: str | None = None) -> None:
        self.detailed = detailed  # there is a phone number or address somewhere in it
        self.sender = sender
        self.official = False  # this paragraph has such details, a job title or a company
        self.guessed = False  # so its first line was taken for a name
        self.loose = False  # it ends in words that nothing shows to be part of a card
        self.titled = False  # the last line was a bare job title, so a company may follow
        self.signed_off = self.named = False

    def takes(self, line: str) -> bool:
        if not line or is_delimiter(line) or re.fullmatch(RULE, line) or is_device_line(line):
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
            if closing[0][-2].isalpha() and line.lower() != "claude" and self.sender is not None:
                self.signed_off = False  # "Best effort": with no comma, only their own name will do
        written, line = line, re.sub(r"^(?:--?|[–—~]|//?|i\. ?[AV]\.|ppa\.) ?", "", line)
        lower = line.lower()
        if re.search(f"{_TURNS}|{_HEDGES}", re.sub(r"\S+[@/]\S+|www\.\S+", "", lower)) or re.match(
            _ORDERS, lower
        ):
            return False
        start = re.split("[,|@/]", lower)[0]
        if (not self.named or not re.search(rf"{_OFFICIAL}|\d", lower)) and re.search(_NOT_NAMES, start):
            return False
        if self.named:
            self.loose = not (self.titled or re.search(f"{_OFFICIAL}|{_POSTAL}", lower))
            self.titled = bool(re.search(_ROLES, lower)) and not re.search(r"[,|@·•]| at ", lower)
            return self._is_detail(line)
        self.named = True
        self.loose = bool(re.search("[,|·•]| [-–—] ", line)) and not re.search(_OFFICIAL, lower)
        if re.fullmatch(r"\w+|\S+@\S+", line) and _is_own(written, self.sender or ""):  # even "ana"
            return True
        return self._is_name(line) and self._is_vouched_for(written)

    def _is_vouched_for(self, line: str) -> bool:
        if self.sender is None or _is_own(line, self.sender):
            return True
        if self.signed_off:
            return not re.fullmatch(r"[A-Z]+", line)  # "EU"
        self.guessed = not re.search(_COMPANY, line.lower())
        return self.official and len(_words(line.partition("<")[0])) > 1

    def _is_name(self, line: str) -> bool:
        name, *more = re.split(r" ?[|·•,] ?| [-–—] | (?=[(<])", line, maxsplit=1)
        words = name.split()
        if not re.fullmatch(r"[^\W\d](?:[^\W\d]|[ .'’&-])*", name) or len(words) > 5:
            return False
        expected = self.signed_off or (self.detailed and not name[0].islower())
        most = 1 if name[0].islower() else 2  # "ana", or a script with no capitals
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
        if re.search(_ROLES, line.lower()):  # "Senior software engineer"
            short = all(len(part.split()) < 7 for part in re.split("[|·•,]", line))
            return short and not line[0].islower() and line[-1] not in ".!"
        lower = re.findall(rf"(?<!\S)(?!(?:{_PARTICLES}) )[a-z]+(?=:? |$)", line)
        return bool(re.search(_OFFICIAL, line.lower())) and len(lower) < 2  # "mobile: 555 0100"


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


def _plain(line: str) -> str:
    return tidy(re.sub(_DECORATION, "", line[:_LONGEST])).strip("| ")
