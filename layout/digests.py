"""The digest that headers store. Changing it only sends stores through the full comparison."""

from collections.abc import Iterable

try:  # the same function as hashlib's, without the milliseconds that loading OpenSSL takes
    from _blake2 import blake2b
except ImportError:
    from hashlib import blake2b


def digest(parts: Iterable[bytes]) -> str:
    state = blake2b(digest_size=32)
    for part in parts:
        state.update(b"%d:" % len(part))
        state.update(part)
    return state.hexdigest()
