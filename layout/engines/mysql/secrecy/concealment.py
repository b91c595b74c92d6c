"""Encrypting a part of the header. This is a stored format.

SELECT on a database includes its header, but no view's, routine's, trigger's or event's text. So
such things are encrypted, under a key that comes from the layout's statements: whoever has those
learns nothing from the header, and nobody else can read it.

A concealed value is base64 of a 16-byte tag, and then of its compressed JSON XOR the SHAKE-256 of
the key and the tag. The tag is the keyed BLAKE2b of the compressed JSON.
"""

from __future__ import annotations

import json
import zlib
from binascii import a2b_base64, b2a_base64
from collections.abc import Iterator
from contextlib import suppress
from hashlib import blake2b, shake_256
from typing import TYPE_CHECKING, Any, cast

from layout.engines.mysql.session import MysqlSession
from layout.model.errors import InvalidLayoutError
from layout.model.memo import remember
from layout.source import Layout

if TYPE_CHECKING:
    from layout.engines.mysql.scratch.script import MysqlProgram

_TAG_BYTES = 16
_MOST_KEYS = 256
_keys: dict[tuple[bytes, str], bytes] = {}  # by the key of the text, and the database


def conceal(key: bytes, value: object) -> str:
    plain = zlib.compress(json.dumps(value).encode())
    tag = _tag(key, plain)
    return b2a_base64(tag + _masked(key, tag, plain), newline=False).decode()


def reveal(key: bytes, text: str) -> Any:
    """None under another key, or if the text is damaged."""
    try:
        data = a2b_base64(text)
    except ValueError:
        return None
    tag = data[:_TAG_BYTES]
    plain = _masked(key, tag, data[_TAG_BYTES:])
    return json.loads(zlib.decompress(plain)) if tag == _tag(key, plain) else None


def _tag(key: bytes, plain: bytes) -> bytes:
    return blake2b(plain, key=key, digest_size=_TAG_BYTES).digest()


def _masked(key: bytes, tag: bytes, data: bytes) -> bytes:
    mask = shake_256(key + tag).digest(len(data))
    return (int.from_bytes(data) ^ int.from_bytes(mask)).to_bytes(len(data))


def key_from(texts: list[str]) -> bytes:
    """No digest that a header shows leads to it."""
    return blake2b(json.dumps(texts).encode(), person=b"layout key", digest_size=32).digest()


def key_of_text(layout: Layout) -> bytes:
    """Unlike the statements' own key, it takes no parsing, and changes with any edit."""
    return key_from([script.text for script in layout.scripts])


def key_of(session: MysqlSession, layout: Layout) -> bytes:
    """That of its statements, whatever their blanks and comments."""
    known = key_of_text(layout), session.database
    key = _keys.get(known) or program_of(session, layout).key
    return remember(_keys, known, key, _MOST_KEYS)


def program_of(session: MysqlSession, layout: Layout) -> MysqlProgram:
    return cast("MysqlProgram", session.engine.script.program(layout, session.database))


def layouts_for(session: MysqlSession, version: int) -> Iterator[Layout]:
    """Those at hand that may have this version's statements, the likeliest first."""
    if (layout := session.layout) is None:
        return
    if version != layout.version:
        with suppress(InvalidLayoutError):  # a broken snapshot must not hide the verdict
            if snapshot := layout.snapshot_of(version):
                yield snapshot
    yield layout.written_for(session.engine.name, session.version)
