"""Bytes to text, by the labels that mail clients really send."""

import codecs

import webencodings


def decode(data: bytes, label: str | None) -> str:
    """Labels mean what they mean to browsers: latin-1 is windows-1252, gb2312 is GBK, and so on."""
    name = (label or "").strip().lower()
    encoding = None if name in ("", "ascii", "us-ascii") else webencodings.lookup(name)
    if encoding and encoding.name != "replacement":
        return str(webencodings.decode(data, encoding)[0])
    return codecs.decode(data, "utf-8", "replace")
