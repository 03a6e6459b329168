"""Secrets in compressed attachments."""

import bz2
import gzip
import io
import lzma
import zipfile

import pytest

from claude_mail.replies import archives


def zipped(data):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("readme", "ordinary")
        archive.writestr(".env", data)
    return file.getvalue()


def objection(data):
    return archives.objection(data, lambda text: text.replace("hunter2pw", "[hidden]"))


@pytest.mark.parametrize(
    "pack", [zipped, gzip.compress, bz2.compress, lzma.compress, lambda data: zipped(gzip.compress(data))]
)
def test_a_packed_secret_is_found_and_a_clean_or_damaged_file_passes(pack, monkeypatch):
    assert objection(pack(b"A=hunter2pw\n" * 9)) == "it holds a secret"
    assert objection(clean := pack(b"A=ordinary\n" * 9)) == objection(clean[:25]) == ""
    monkeypatch.setattr(archives, "MAX_UNPACKED", 50)
    assert "too much" in objection(clean)
