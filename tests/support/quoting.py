"""How mail clients quote the mail that is answered. Model-written, from the clients' known formats."""

BOT = "bot@example.org"
SUBJECT = "Re: Fix the build"
ANSWER = (
    "The tests pass now.\n\n1. git push origin main\n\nReply go to approve, or\nno\nto refuse.\n\n12 s, $0.04"
)
WHO = f"Claude <{BOT}>"
BANNER = (
    "CAUTION: This email originated from outside of the organization. Do not click links or open attachments"
    " unless you recognize the sender and know the content is safe."
)

# These stand over lines marked with ">".
ATTRIBUTIONS = [
    f"On Mon, Jan 4, 2027 at 9:05\u202fAM {WHO} wrote:",
    f"On Mon, Jan 4, 2027 at 9:05 AM Claude Mail on my laptop <\n{BOT}> wrote:",
    f"On Mon, Jan 4, 2027 at 9:05 AM Claude Mail on my laptop <{BOT}>\nwrote:",
    f"On Mon, Jan 4, 2027 at 9:05 AM Claude Mail on my laptop <{BOT}\n> wrote:",
    f"On Mon, Jan 4, 2027 at 9:05 AM,\n{WHO}\nwrote:",
    "On Mon, Jan 4, 2027, at 09:05, Claude wrote:",
    "On 04/01/2027 09:05, Claude wrote:",
    "On 1/4/27 9:05 AM, Claude wrote:",
    "On Mon, Jan 04, 2027 at 09:05:00AM +0100, Claude wrote:",
    "On Mon, 2027-01-04 at 09:05 +0100, Claude wrote:",
    f"On Mon, 4 Jan 2027 09:05:00 +0100\n{WHO} wrote:",
    "On Mon, 4 Jan 2027, Claude wrote:",
    "On Jan 4, 9:05 am, Claude wrote:",
    "On Monday, Claude wrote:",
    f"On Monday, January 4th, 2027 at 09:05, {WHO} wrote:",
    f"‐‐‐‐‐‐‐ Original Message ‐‐‐‐‐‐‐\nOn Monday, January 4, 2027 9:05 AM, {WHO} wrote:",
    f"-------- Original Message --------\nOn 4 Jan 2027, 09:05, Claude < {BOT}> wrote:",
    "At 09:05 AM 1/4/2027, you wrote:",
    "Monday, January 4, 2027, 9:05:00 AM, you wrote:",
    f"Jan 4, 2027, 09:05 by {BOT}:",
    f"Jan 4, 2027 09:05:00 {WHO}:",
    f"January 4, 2027 9:05 AM, {WHO} wrote:",
    f"2027-01-04 9:05 GMT+01:00 {WHO}:",
    f"2027/1/4 {WHO}",
    f"{WHO} writes:",
    f"{BOT} wrote:",
    "Claude wrote:",
    f"claude mail <{BOT}> wrote:",
    "Claude wrote on 04/01/2027 09:05:",
    f"Claude/Acme <{BOT}> wrote on 01/04/2027 09:05:00 AM:",
    f"* {WHO} [2027-01-04 09:05]:",
    f"Quoting {WHO}:",
    "Quoting Claude (2027-01-04 09:05:00)",
    "Excerpts from Claude's message of 2027-01-04 09:05:00 +0100:",
    f"In a message dated 1/4/2027 9:05:00 A.M. Eastern Standard Time,\n{BOT} writes:",
    f"Am 04.01.27 um 09:05 schrieb {WHO}:",
    f"{WHO} schrieb am Mo., 4. Jan. 2027,\n09:05:",
    f"{WHO} schrieb am Mo.,\n4. Jan. 2027 um 09:05 Uhr:",
    f"{WHO} hat am 4. Januar 2027 um 09:05\ngeschrieben:",
    f"Zitat von {WHO}:",
    f"Le lun. 4 janv. 2027 à 09:05, {WHO} a\nécrit\xa0:",
    f"El lun, 4 ene 2027 a las 9:05, Claude (<{BOT}>)\nescribió:",
    f"Il giorno lun 4 gen 2027 alle ore 09:05 {WHO} ha\nscritto:",
    f"Em seg., 4 de jan. de 2027 às 09:05, {WHO} escreveu:",
    f"{WHO} escreveu no dia segunda, 4/01/2027 à(s) 09:05:",
    f"Missatge de {WHO} del dia dl., 4 de gen. 2027 a les 9:05:",
    f"Op ma 4 jan 2027 om 09:05 schreef {WHO}:",
    f"Den mån 4 jan. 2027 kl 09:05 skrev {WHO}:",
    f"4. jan. 2027 kl. 09.05 skrev {WHO}:",
    f"ma 4. tammik. 2027 klo 9.05 Claude ({BOT}) kirjoitti:",
    f"pon., 4 sty 2027 o 09:05 {WHO} napisał(a):",
    "W dniu 04.01.2027 o 09:05, Claude pisze:",
    f"Wiadomość napisana przez {WHO} w dniu 04.01.2027, o godz. 09:05:",
    f"po 4. 1. 2027 v 9:05 odesílatel {WHO} napsal:",
    f"{WHO} ezt írta (időpont: 2027. jan. 4., H, 9:05):",
    f"{WHO}, 4 Oca 2027 Pzt, 09:05 tarihinde şunu\nyazdı:",
    f"пн, 4 янв. 2027 г. в 09:05, {WHO}:",
    f"Понедельник, 4 января 2027, 9:05 +03:00 от {WHO}:",
    f'04.01.2027, 09:05, "Claude" <{BOT}>:',
    f"Στις Δευ 4 Ιαν 2027 στις 9:05 π.μ., ο/η {WHO}\nέγραψε:",
    f"\u202bבתאריך יום ב׳, 4 בינו׳ 2027 ב-9:05 מאת \u202aClaude\u202c\u200f <\u202a{BOT}\u202c\u200f>:\u202c",
    f"في الاثنين، ٤ يناير ٢٠٢٧ في ٩:٠٥ ص تمت كتابة ما يلي بواسطة {WHO}:",
    f"Vào Th 2, 4 thg 1, 2027 vào lúc 09:05 {WHO} đã viết:",
    f"Pada tanggal Sen, 4 Jan 2027 pukul 09.05 {WHO} menulis:",
    f"ในวันที่ จ. 4 ม.ค. 2027 เวลา 09:05 {WHO} เขียนว่า:",
    f"2027年1月4日(月) 9:05 {WHO}:",
    f"2027/01/04 9:05、{WHO}のメール:",
    f"{WHO} 于2027年1月4日周一 09:05写道：",
    f'在 2027-01-04 09:05:00，"Claude" <{BOT}> 写道：',
    f"2027년 1월 4일 (월) 오전 9:05, {WHO}님이 작성:",
    f"V V pon., 4. jan. 2027 ob 09:05 je oseba {WHO} napisala:",
    f"{'-' * 16}\nКому: ana@example.org;\nТема: Fix the build;\n04.01.2027, 09:05, {WHO}:",
    f"Ar Llun, 4 Ion 2027 am 09:05, ysgrifennodd {WHO}:",
]


def _block(labels, date="Monday, 4 January 2027 09:05"):
    values = (WHO, date, "Ana <ana@example.org>", "Fix the build")
    return "\n".join(f"{label}: {value}" for label, value in zip(labels.split("|"), values, strict=True))


_OUTLOOK = [
    "From|Sent|To|Subject",
    "Von|Gesendet|An|Betreff",
    "De\xa0|Envoyé\xa0|À\xa0|Objet\xa0",
    "De|Enviado el|Para|Asunto",
    "Da|Inviato|A|Oggetto",
    "Van|Verzonden|Aan|Onderwerp",
    "Från|Skickat|Till|Ämne",
    "Lähettäjä|Lähetetty|Vastaanottaja|Aihe",
    "Od|Wysłano|Do|Temat",
    "Feladó|Elküldve|Címzett|Tárgy",
    "От|Отправлено|Кому|Тема",
    "差出人|送信日時|宛先|件名",
    "发件人|发送时间|收件人|主题",
    "보낸 사람|보낸 날짜|받는 사람|제목",
    "Oddi wrth|Anfonwyd|At|Pwnc",
    "प्रेषक|भेजा गया|प्रति|विषय",
]

# These stand over text that is not marked at all.
UNMARKED = [
    *map(_block, _OUTLOOK),
    *("_" * 32 + "\n" + _block(labels) for labels in _OUTLOOK),
    "-----Original Message-----\n" + _block(_OUTLOOK[0]),
    "-----Message d'origine-----\n" + _block(_OUTLOOK[2]),
    "-----Ursprüngliche Nachricht-----\n" + _block(_OUTLOOK[1]).replace("\n", "\n\n"),
    "-------- Původní e-mail --------\n" + _block("Od|Datum|Komu|Předmět"),
    f"*From:* {WHO}\n*Sent:* Monday, January 4, 2027 9:05 AM\n*To:* Ana\n*Subject:* Fix the build",
    f"From:   {WHO}\nTo:     Ana/Acme@Acme\nDate:   01/04/2027 09:05 AM\nSubject:        Fix the build",
    f"From: {WHO}\nTo: Ana <a@example.org>; Bo\n<b@x.example>; Cy\n<c@x.example>\nSent: Monday\nSubject: x",
    f"{WHO}\n01/04/2027 09:05 AM\n\nTo\nana@example.org\ncc\n\nSubject\nFix the build",
    f"---------------- 原始邮件 ----------------\n发件人: {WHO};\n发送时间: 2027年1月4日(星期一) 上午9:05",
    f"---- Replied Message ----\n| From | {WHO} |\n| Date | 01/04/2027 09:05 |",
    f"---- 回复的原邮件 ----\n| 发件人 | {WHO} |\n| 日期 | 2027年01月04日 09:05 |",
    f"-------- Original message --------From: {WHO} Date: 1/4/27  9:05 AM  (GMT+01:00) To: Ana",
    f"    On Monday, January 4, 2027 at 09:05:00 AM GMT+1, {WHO} wrote:  ",
    f"  On Mon, Jan 4, 2027 at 9:05 AM, Claude<{BOT}> wrote:   The",
    f"---- On Mon, 04 Jan 2027 09:05:00 +0100 {WHO} wrote ---",
    "---- Claude wrote ----",
    f">>> {WHO} 1/4/2027 9:05 AM >>>",
    f"On 1/4/27, 9:05 AM, {WHO} wrote:",
    f"2027-01-04 9:05 GMT+01:00 {WHO}:",
]


def marked(text=ANSWER):
    return "\n".join(f"> {line}".rstrip() for line in text.split("\n"))


HISTORIES = [
    *(f"{line}\n\n{marked()}" for line in ATTRIBUTIONS),
    *(f"{lines}\n\n{ANSWER}" for lines in UNMARKED),
    marked(f"On 4 Jan 2027, at 09:05, {WHO} wrote:\n\n\ufeff{ANSWER}"),
    marked(f"{WHO} kirjoitti 4.1.2027 kello 9.05:\n\n{ANSWER}"),
    marked(f"{_block(_OUTLOOK[0])}\n\n{ANSWER}"),
    marked(f"-----Original Message-----\n{_block(_OUTLOOK[0])}\n\n{ANSWER}"),
    marked(f"Message du 04/01/27 09:05\nDe : {BOT}\nA : Ana\nObjet : Fix the build\n\n{ANSWER}"),
    f"----- Original Message -----\n{marked()}",
    f"-----Original Message-----\n\n{ANSWER}",
    f"On 1/4/27, 9:05 AM, {WHO} wrote:\n\n{marked().replace('>', '   ')}",
]
GMAIL = HISTORIES[0]
OUTLOOK = f"{'_' * 32}\n{_block(_OUTLOOK[0])}\n\n{ANSWER}"
