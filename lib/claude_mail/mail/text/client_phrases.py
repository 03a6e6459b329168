"""What mail clients write around a quote, in their many languages. Patterns for lower-case text.

Shape decides wherever it can (see `openers`). These settle what shape alone cannot tell apart.
"""

REPLY_PREFIXES = (
    "re|aw|antw|antwort|sv|vs|r|rif|res|odp|ynt|vá|atb|απ|σχετ|отв|回复|答复|回覆|返信|회신|답장|رد|השב"
)
FORWARD_PREFIXES = (
    "fwd?|wg|tr|rv|enc|i|vb|vl|fs|pd|doorst|ilt|i̇lt|továbbítás|trs|πρθ|пересл|转发|轉寄|轉發|転送|전달|توجيه"
    "|הועבר"
)

WROTE = (
    r"\b(?:wrote|writes|schrieb|écrit|ecrit|escribi[óo]|escreveu|escriure|scritto|schreef|geschreven"
    r"|geschrieben|skrev|skrifaði|kirjoitti|kirjutas|nap[ií][sš]a[lł]|pisze|píše|scris|írta|yazdı|rašė"
    r"|rakstīja|napisao|zapisal|menulis|viết|sumulat|έγραψε|написа|напиша|писал|пишет|пише|كتب|כתב|نوشت|लिखा)"
    r"|写道|寫道|작성|のメール|のメッセージ|書きました|เขียน"
)
# The word that opens an attribution, before its date.
ON = (
    "In a message dated|On|At|Am|Le|El|Il giorno|Il|Op|Em|No dia|A|Den|Dne|Dňa|W dniu|Dnia|På|Pe|În|La|Pada"
    "|V|Vào|Ekkor|Dana|Þann|Noong|Στις|В|У|На|在|于|於|في|בתאריך|در تاریخ|เมื่อ|ในวันที่"
)
QUOTING = r"quoting|zitat von|citando|citeren|citerar|siterer|cytowanie|цитирую|excerpts from"

ORIGINAL = (
    r"or[iy]gin|ursprüng|oorspronk|oprindel|opprinnel|ursprungl|alkuperä|původn|pôvodn|eredeti|özgün|orijinal"
    r"|izvorn|asli|gốc|исходн|оригин|вихідн|початков|αρχικ|原始|原邮件|原文|元のメ|オリジナル|원본|الأصلية"
    r"|מקורית|reply message|replied message"
)
FORWARDED = (
    r"forward|weitergeleit|transf[ée]r|réexpédi|reenvia|encaminha|reencaminh|inoltrat|doorgestuurd|videresend"
    r"|vidarebefordr|välitet|edelleenläh|przekaz|přeposl|přeposíl|preposl|továbbít|redirec[țţ]|iletilen|i̇let"
    r"|proslijeđ|diteruskan|chuyển tiếp|пересыл|пересл|переадрес|перенаправ|препрат|προωθ|转发|轉寄|轉發"
    r"|転送|전달|توجيه|הועבר"
)

FROM = (
    r"from|von|de|da|van|fra|från|frá|od|lähettäjä|saatja|feladó|kimden|gönderen|de la|expéditeur|mittente"
    r"|absender|afzender|nadawca|šalje|dari|từ|nuo|no|от|от кого|отправитель|від|від кого|од|από"
    r"|发件人|寄件者|寄件人|差出人|送信者|보낸 ?사람|من|از|מאת|จาก"
)
SENT = (
    r"sent|message du[\d/ ]*|dat[aeou]m?|gesendet|envoyé|enviad[oa](?: el| em)?|fecha|inviato|verzonden|sendt"
    r"|skickat|lähetetty|wysłan[oe]|odesl[áa]n[oé]|elküldve|gönderil\w+|tarih|trimis|отправлено|дата"
    r"|надіслано|στάλθηκε|发送时间|时间|日期|寄件日期|送信日時|日時|보낸 ?날짜|날짜"
)
SUBJECT = (
    r"subject|subj|betreff|objet|sujet|asunto|assunto|assumpte|oggetto|onderwerp|emne|ämne|efni|aihe|teema"
    r"|tema|temat|p[řr]edm[ěe]t|zadeva|tárgy|konu|subiect|subjek|perihal|chủ đề|тема|относно|θέμα|主题|主旨"
    r"|件名|제목|الموضوع|موضوع|נושא|เรื่อง"
)

# The sender asks about a mail that they pasted, whose headers look just like history.
ABOUT_PASTED = (
    r"\b(?:fyi|forward(?:ed|ing) (?:this|you|it|the|an?)|pasted|pasting|summari[sz]e|translate)\b"
    r"|\b(?:e?-?mail|message|thread|note) below|\b(?:following|below) (?:e?-?mail|message|thread)"
)
# The sender says that their words are inside the quote, where Outlook leaves them unmarked.
ANSWERS_INSIDE = (
    r"\bin-?line\b(?! [a-z])|\b(?:answers?|answered|comments?|repl(?:y|ies|ied)|responses?|notes?|remarks?"
    r"|see)\b"
    r"[^.\n]{0,30}\b(?:in-?line|below|in (?:red|blue|green|bold|caps|capitals))\b"
    r"|\b(?:antworten|kommentare|anmerkungen|siehe) [^.\n]{0,20}(?:unten|im text|in rot)"
    r"|\b(?:réponses|commentaires|voir) [^.\n]{0,20}(?:ci-dessous|dans le texte|en rouge)"
    r"|\b(?:respuestas|comentarios|respostas|risposte) [^.\n]{0,20}(?:abajo|abaixo|sotto|en rojo)"
)

# A gateway's tag in a subject has one of the first, and nothing but these.
GATEWAY_TAGS = (
    "ext|extern(?:al|e|o|a|es|t)?|esterno|ekstern|ulkoinen|zewnętrzn[aey]|внешнее|外部|외부|spam|junk|bulk"
    "|suspicious|phishing|caution|warning|achtung|attention|secure|encrypt(?:ed)?|unencrypted|unverified"
    "|unsigned|scanned|marketing|newsletter|graymail|outside|internet|untrusted|unclassified|official"
)
GATEWAY_GLUE = "e-?mail|mail|message|msg|sender|source|suspected|possible|probable|likely|use|from|sec"
# What a gateway writes above a mail that it lets in: sentences with one of the first, in these words.
GATEWAY_BANNER = (
    r"(?:caution|warning|attention|achtung|external(?: e-?mail| sender)?)\W*$|external (?:e-?mail|sender)\b"
    r"|(?:originated|came|comes|sent|is) from (?:outside|an? (?:external|untrusted))"
    r"|(?:click|open)\w* (?:on )?(?:any )?(?:links|attachments)|you don.t often get e-?mail from"
    r"|learn why this is important|außerhalb (?:der|ihrer)|provient de l.extérieur"
    r"|before you click|when in doubt, contact|report anything suspicious"
    r"|links (?:oder|und) anhänge|liens ou .{0,20}pièces jointes"
)
BANNER_WORDS = (
    "anything contact department desk doubt help helpdesk report security service team "
    "a an and any are at attachments attention be before can care careful caution cautious click clicking "
    "com comes came company confirm content contents do does domain don e email especially exercise "
    "expected expecting external extra from get has have if important in information is it its know known "
    "learn links mail message network never not of often on open opening or organisation organization "
    "originated our outside people please recognise recognize reply responding safe sender senders sent "
    "someone source sources sure suspicious t take that the them there these they think this to trust "
    "trusted unexpected unknown unless untrusted use verify warning was were when why with you your "
    "absender achtung anhänge auf außerhalb dem den denn der diese es ihrer keine kennen klicken kommt "
    "nachricht nicht oder öffnen sei sie stammt und von wenn ce cet cliquez courriel de des extérieur "
    "jointes l les liens n ne ou ouvrez pas pièces provient sur votre "
)

# All that an English client writes in an attribution or a header block, but for names and numbers.
CALENDAR = (
    r"(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?|jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?"
    r"|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
OPENER_WORDS = (
    "on|at|wrote|writes|you|by|via|quoting|original|replied|message|from|sent|date|to|cc|subject|re|reply"
    "|behalf|of|importance|high|normal|low|[ap]m?|m|gmt|utc"
)
