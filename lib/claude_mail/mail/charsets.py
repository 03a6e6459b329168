"""Bytes to text, by the labels that mail clients really send."""

# Clients write the name of a standard and send their vendor's superset of it.
_SUPERSETS = {
    "big5": "cp950",
    "euc-jp": "euc_jis_2004",
    "euc-kr": "cp949",
    "gbk": "gb18030",
    "iso-2022-jp": "iso2022_jp_ext",
    "shift_jis": "cp932",
}
# Labels that occur in mail and that browsers do not read. UTF-8 is the superset of ASCII that is meant.
_MAIL_ONLY = {
    **{name: name for name in ("cp850", "cp874", "cp932", "cp936", "cp949", "cp950", "iso-2022-kr", "utf-7")},
    **dict.fromkeys(("", "ascii", "us-ascii", "ansi_x3.4-1968", "utf-8"), "utf-8"),
    "hz-gb-2312": "hz",
    "latin-1": "cp1252",
    "unicode-1-1-utf-7": "utf-7",
    "utf-16": "utf-16",
}


def decode(data: bytes, label: str | None) -> str:
    """Labels mean what they mean to browsers (latin-1 is windows-1252); an unknown one means UTF-8."""
    label = (label or "").strip().lower()
    codec = _MAIL_ONLY.get(label) or _codec(label)
    text = data.decode(codec, "replace").removeprefix("\ufeff")
    # UTF-7 can spell half a surrogate pair, which no file or pipe would take.
    return text.encode(errors="replace").decode() if codec == "utf-7" else text


def _codec(label: str) -> str:
    import webencodings

    found = webencodings.lookup(label) if label.isascii() else None
    if not found or found.name in ("replacement", "x-user-defined"):
        return "utf-8"
    return _SUPERSETS.get(found.name) or str(found.codec_info.name)
