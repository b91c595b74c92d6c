"""Writing an upgrade's record of progress without the rest of its header.

That is done twice for each statement, and the rest is as large as the schema. The record's key
sorts last, so the server can keep all of the text that comes before it.
"""

from __future__ import annotations

import json
from typing import Any
from zlib import crc32

from layout.engines.mysql.session import MysqlSession
from layout.model.change.progress import KEY
from layout.model.header import TABLE, Header, to_row

_REWRITE = f"""UPDATE {TABLE} SET {", ".join(f"{column} = %s" for column in Header._fields[:-1])},
    details = CONCAT(LEFT(details, %s), %s)
WHERE name = %s AND CRC32(LEFT(details, %s)) = %s"""


class Recorder:
    def __init__(self, session: MysqlSession) -> None:
        self._session = session
        self._rest: dict[str, Any] = {}
        self._length = self._checksum = 0  # of the text before the record

    def rewrite(self, header: Header) -> bool:
        """False if nothing was written, as when the stored header differs in more than that."""
        rest = {key: value for key, value in header.details.items() if key != KEY}
        if not rest or KEY not in header.details:
            return False
        if rest != self._rest:
            text = json.dumps(rest, sort_keys=True).removesuffix("}") + ", "
            self._rest, self._length, self._checksum = rest, len(text), crc32(text.encode())
        *columns, record = to_row(header._replace(details={KEY: header.details[KEY]}))
        values = *columns, self._length, str(record)[1:], header.name, self._length, self._checksum
        self._session.impose({})
        return self._session.connection.execute(_REWRITE, values).rowcount == 1
