"""HEIC photos, which iPhones send and agents cannot open, as JPEG. It needs the optional extra `heic`."""

import io

MAX_PIXELS = 210_000_000  # phones' cameras reach 200 million
_LONGEST_SIDE = 4096
_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")


def is_heic(data: bytes) -> bool:
    return data[4:8] == b"ftyp" and data[8:12] in _BRANDS


def to_jpeg(data: bytes) -> bytes | None:
    """None for a damaged or outsize photo. Raises ImportError without the extra."""
    import pi_heif

    try:
        photo = pi_heif.open_heif(data)
        if photo.size[0] * photo.size[1] > MAX_PIXELS:
            return None
        picture, out = photo.to_pillow().convert("RGB"), io.BytesIO()
        picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        picture.save(out, "JPEG", quality=85)
    except (ValueError, EOFError, SyntaxError, RuntimeError, OSError):
        return None
    return out.getvalue()
