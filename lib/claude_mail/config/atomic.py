"""Writing a file whole or not at all, so that neither a reader nor a kill ever meets half of one."""

import os
from collections.abc import Callable
from pathlib import Path


def write(
    path: Path,
    data: bytes,
    mode: int = 0o600,
    durable: bool = False,
    check: Callable[[Path], object] | None = None,
) -> None:
    """`durable` is for a file that cannot be made again. `check` may raise to refuse the draft."""
    draft = path.with_name(f".{path.name.lstrip('.')}.{os.urandom(4).hex()}")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(data)
            file.flush()
            if durable:
                os.fsync(file.fileno())
        if check:
            check(draft)
        draft.chmod(mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
