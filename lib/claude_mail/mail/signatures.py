"""Tells a signature from more of the message.

Each line must have a signature's shape, and none may read like an order. The lists of orders are a second
guard, for a line such as "Staging Only" that has the shape of a name.
"""

import re
from collections.abc import Sequence
from itertools import takewhile

from claude_mail.mail.openers import RULE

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
    r"iphone|ipad|ipod|android|galaxy|samsung|blackberry|huawei|xiaomi|pixel|xperia|outlook|yahoo|gmail|proton"
    r"|aol|gmx|web\.de|mail|e-mail|superhuman|spark|thunderbird|tuta|nine|smartphone|phone|mobil|móvil|celular"
    r"|handy|tablet|watch|téléphone|telefon|courrier|correo|windows|почт|телефон"
)
_SENT = (
    r"sent (?:securely )?(?:from|via|with|using|on|by)|get|envoyé|obtenir|télécharge[rz]|enviad[oa]|obtener|obter"
    r"|baixe|inviato|scarica|ottieni|verzonden|verstuurd|sendt|skickat|hämta|hent|lähetetty|hanki|wysłan[eo]|pobierz"
    r"|odesl[áa]n[oé]|trimis|dikirim|được gửi|gesendet|отправлено|надіслано|στάλθηκε|أُ?رسلت?|נשלח"
)
_DEVICE = (
    rf"(?:{_SENT}) (?:\S+ ){{0,5}}\S*(?:{_PRODUCT})\S*(?: [^\s,;]+){{0,5}}"
    r"(?:[,.] (?:please )?(?:excuse|pardon|forgive|sorry for) [\w ]{0,20}(?:brevity|typos)[\w ]{0,15})?\.?"
    rf"|(?:von|mit|diese nachricht wurde) .{{0,30}}(?:{_PRODUCT}).{{0,40}} gesendet\.?"
    r"|outlook (?:für|voor) \w+ (?:beziehen|herunterladen|downloaden)"
    r"|iphone\S{0,14}(?: küldve| gönderildi)|(?:发自|来自|從|从|获取|取得|나의|내) ?(?:我的)?[\w ]{0,25}"
    r"(?:iphone|ipad|outlook|galaxy|android|手机|邮箱)[\w ]{0,15}|(?:iphone|ipad)から送信|outlook for \w+ ?を(?:入手|取得)"
    r"|yahoo mail: search, organi[sz]e, conquer"
)
_SIGN_OFF = (
    r"(?:(?:many |with )?thanks?(?: you)?(?: a lot| again| so much| in advance)?|thx|ty|ta|cheers|br|rgds|yours"
    r"|(?:(?:with )?(?:very )?(?:best|kind|kindest|warm|warmest) )?(?:regards|wishes)|(?:all the )?best|warmly"
    r"|(?:yours )?(?:sincerely|truly|faithfully)|take care|talk soon|danke|vielen dank|[lv]g|mfg|mvh"
    r"|(?:mit )?(?:(?:freundlich|best|viel|lieb|herzlich|schön)en? )?gr[uü](?:ß|ss)(?:en?)?|merci|cdlt"
    r"|(?:bien )?cordialement|bien à (?:vous|toi)|amicalement|gracias|(?:un )?saludos?(?: cordiales)?|atentamente"
    r"|obrigad[oa]|abraços?|atenciosamente|cumprimentos|grazie|(?:cordiali |distinti )?saluti|ciao|bedankt"
    r"|(?:met )?(?:vriendelijke )?groet(?:en|jes)?|(?:med )?(?:v[eä]nn?liga? )?h[iä]ls(?:en|ning(?:ar)?)|ta[ck]k?"
    r"|(?:ystävällisin )?terveisin|kiitos|pozdrawiam|s pozdravem|üdvözlettel|saygılarımla|спасибо|с уважением"
    r"|з повагою|谢谢|祝好|よろしくお願い(?:いた)?します|감사합니다)"
)
_CONTACT = r"\w@\w|https?://|www\.|\w\.(?:com|org|net|io|example)\b|(?<![\d-])(?!\d{4}-\d\d-)\d(?:[ ()./-]{0,2}\d){6}"
_PARTICLES = (
    r"of|and|at|for|the|de[lnr]?|la|le|du|da|di|dos|v[ao]n|für|und|et|y|bin|al|he/him|she/her|they/them"
)

# Words that turn an approval into something else, wherever they stand.
_TURNS = (
    r"\b(?:but|except|wait|actually|instead|skip|don['’]?t|never ?mind|cancel|abort|p\.?s|btw|oops|aber|außer|warte"
    r"|mais|sauf|attends|pero|excepto|espera|tranne|aspetta|maar|behalve|но|кроме|подожди|step|steps"
    r"|push|deploy|merge|commit|rebase)\b"
)
_HEDGES = (
    r"\b(?:not|never|only|just|unless|until|after|before|if|when|once|without|then|also|later|tomorrow|tonight"
    r"|stop|hold|undo|ignore|nope|i|nicht|nur|erst|nein|ohne|wenn|pas|seulement|non|sans|solo|sólo|não|niet|alleen"
    r"|inte|ikke|nie|не|нет|только|staging|prod|dry.?run)\b|\bno\b(?![.:]| ?\d)|\?(?!\w)|[不别別勿只但仅僅]|ないで|だけ|말고|하지"
)
_ORDERS = (
    r"(?:and|or|please|use|run|make|do|leave|keep|delete|remove|drop|add|send|tell|check|try|fix|change|set|rename"
    r"|revert|omit|exclude|avoid|start|update|ask|let|be|to|on|in|for|with|go)\b(?![-.:])"
)
# A lone capitalised word is taken for a name, unless it is one of these.
_NOT_NAMES = (
    r"\b(?:production|live|tests?|testing|dev|main|master|branch|local|locally|first|second|third|last|one|two|three"
    r"|all|both|none|now|today|soon|maybe|perhaps|slowly|carefully|partially|quietly|force|away|back|home|ahead"
    r"|sorry|hmm+|oh|kidding|joke|wrong|later|pause|next|morgen|demain|mañana|\w+[sinr]day)\b"
)
_LEGAL = (
    r"confiden[tc]|privileg|intended|recipient|addressee|in error|by mistake|prohibited|unauthori[sz]ed|disclaimer"
    r"|liabilit|virus|registered|notify|legal|vertraulich|empfänger|adressat|irrtümlich|destinata|erreur|riservat"
    r"|vertrouwelijk|geadresseerde|personal data|privacy|environment|printing|copyright|rights reserved|\bvat\b"
    r"|geschäftsführ|amtsgericht|handelsregister|\bhrb\b|конфиденц|получател|unsubscribe|mailing list"
)
_ABOUT_MAIL = (
    r"mail|messag|mensa|nachricht|bericht|courriel|communication|attachment|sender|information|cop(?:y|ies|ying)"
    r"|opinions|views|thank you|company|office|delete it|kopieren|weitergabe|interdit|prohibid|сообщени"
)


def tidy(line: str) -> str:
    """As it looks: no characters that take no room, and single spaces."""
    return " ".join((line if line.isascii() else line.translate(_UNSEEN)).split())


def is_delimiter(line: str) -> bool:
    return bool(re.fullmatch(_DELIMITER, line))


def is_device_line(line: str) -> bool:
    """ "Sent from my iPhone", and nothing more."""
    text = _plain(line).lower()
    return (
        len(text) < 150 and bool(re.fullmatch(_DEVICE, text)) and not re.search(f"{_TURNS}|{_HEDGES}", text)
    )


def is_afterthought(line: str) -> bool:
    start = r"\W*(?:(?:and|oh|ok|no|sorry|hmm|edit|please)\W+)?"
    return bool(re.match(rf"{start}(?:{_TURNS}|(?:only|not|do not|stop|hold|unless)\b)", line[:200].lower()))


def is_footer(lines: Sequence[str]) -> bool:
    """Lenient: whether text below a quote only closes the mail. The caller keeps that text either way."""
    first = next(filter(None, (tidy(line[:_LONGEST]) for line in lines)), "")
    return is_delimiter(first) or bool(re.match(RULE, first)) or _is_notice(first) or is_signature(lines)


def is_closing(lines: Sequence[str]) -> bool:
    """As `is_signature`, but anything may follow a `-- ` line."""
    return is_signature(list(takewhile(lambda line: not is_delimiter(line), lines)))


def is_signature(lines: Sequence[str]) -> bool:
    """Strict: whether these lines, after the message's last word, add nothing to it."""
    if sum(map(bool, lines)) > MAX_LINES or any(len(line) > _LONGEST for line in lines):
        return False
    text = "\n".join(map(_plain, lines))
    card = _Card(detailed=bool(re.search(_CONTACT, text)))
    for paragraph in filter(None, re.split(r"\n{2,}", text)):
        rest = paragraph.split("\n")
        while rest and not _is_notice(" ".join(rest)):
            if not card.takes(rest.pop(0)):
                return False
    return True


class _Card:
    """A signature, line by line: what may come next depends on what has come."""

    def __init__(self, detailed: bool) -> None:
        self.detailed = detailed  # there is a phone number or address somewhere in it
        self.delimited = self.signed_off = self.named = False

    def takes(self, line: str) -> bool:
        if is_delimiter(line):
            self.delimited = True
            return True
        if not line or re.fullmatch(RULE, line) or is_device_line(line):
            return True
        closing = re.match(
            rf"{_SIGN_OFF}(?: ?(?:[/&,]|and|und) ?{_SIGN_OFF})*(?:[,.!。]+ ?| |$)", line.lower()
        )
        if closing:
            self.signed_off = True
            line = line[closing.end() :]
            if line in ("", ":)", ":-)"):
                return True
        line = re.sub(r"^(?:--?|[–—~]|//?) ?", "", line)
        lower = line.lower()
        if re.search(f"{_TURNS}|{_HEDGES}", re.sub(r"\S+[@/]\S+|www\.\S+", "", lower)) or re.match(
            _ORDERS, lower
        ):
            return False
        if not self.named or " " not in line:
            if re.search(_NOT_NAMES, re.split("[,|@/]", lower)[0]):
                return False
        if self.named:
            return self._is_detail(line)
        self.named = True
        return self._is_name(line)

    def _is_name(self, line: str) -> bool:
        name, *more = re.split(r" ?[|·•,] ?| [-–—] | (?=[(<])", line, maxsplit=1)
        if self.delimited and (re.search(_CONTACT, line) or _capitalised(line)):
            return True
        words = name.split()
        if not re.fullmatch(r"[^\W\d](?:[^\W\d]|[ .'’&-])*", name) or len(words) > 5:
            return False
        expected = self.delimited or self.signed_off or (self.detailed and not name[0].islower())
        fits = _capitalised(name) or (
            expected and len(words) < 3 and len(name) < 16 and not words[1:2] > ["a"]
        )
        return fits and all(map(self._is_detail, more))

    def _is_detail(self, line: str) -> bool:
        """A title, company, address or number."""
        if _capitalised(re.sub(r"\S*[\d@./:]\S*", "", line)):
            return len(line) < 200
        if self.delimited:  # whole sentences are usual there: mottoes, office hours
            return True
        short = all(len(part.split()) < 7 for part in re.split("[|·•,]", line))
        return self.detailed and short and not line[0].islower()


def _capitalised(text: str) -> bool:
    words = re.findall(r"[^\W\d]\S*", text)
    return all(word[0].isupper() or re.fullmatch(_PARTICLES, word.strip("(),")) for word in words)


def _is_notice(paragraph: str) -> bool:
    """A legal notice or list footer: each sentence is about the mail, and none is about the work."""
    text = paragraph.lower()
    if len(set(re.findall(_LEGAL, text))) < 2 - bool(
        re.match(r"\W*(?:this|diese|ce|este) (?:e-?mail|messag|mensa|nachr)", text)
    ):
        return False
    sentences = re.split(
        r"(?<=[.!?]) (?=[^\W\d])", re.sub(r"\b(?:no|nr|inc|ltd|co|st|dr|e\.g|i\.e)\.", "", text)
    )
    turned = re.search(_TURNS, re.sub(r"but (?:is )?not limited|steps to", "", text))
    return not turned and all(re.search(f"{_LEGAL}|{_ABOUT_MAIL}", sentence) for sentence in sentences)


def _plain(line: str) -> str:
    return tidy(re.sub(_DECORATION, "", line[:_LONGEST])).strip("| ")
