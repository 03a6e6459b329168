"""Importing while the network is awaited."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress


@contextmanager
def meanwhile(load: Callable[[], object]) -> Iterator[None]:
    """The block must import nothing: threads that race to import one package can see it half made."""

    def quietly() -> None:
        with suppress(Exception):  # whoever needs what it loads will meet the same error
            load()

    thread = threading.Thread(target=quietly, daemon=True)
    thread.start()
    try:
        yield
    finally:
        thread.join()
