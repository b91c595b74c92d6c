"""Secrets in a record of unfinished work: user variables, and the grants of a dropped routine.

Each is stored as {"concealed": [text, ...]}: under the key of the layout's statements, and, since
those may be corrected before the work goes on, under that of the last snapshot before them.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import Any

from layout.engines.mysql.secrecy.concealment import conceal, key_of, reveal
from layout.engines.mysql.session import MysqlSession
from layout.model.errors import InvalidLayoutError

_KEY = "concealed"


class Secrets:
    def __init__(self, session: MysqlSession) -> None:
        self._session = session

    def concealed(self, value: Any) -> Any:
        if value is None or self._session.layout is None:  # a scratch area keeps no record
            return value
        return {_KEY: [conceal(key, value) for key in self._first_keys]}

    def of_variables(self, variables: Mapping[str, Any]) -> dict[str, Any]:
        """Those of the system are no secret."""
        own = (name for name in variables if not name.startswith("@@"))
        return {**variables, **{name: self.concealed(variables[name]) for name in own}}

    def revealed(self, stored: Any) -> Any:
        if not (isinstance(stored, dict) and _KEY in stored):
            return stored
        for key in self._keys():
            for text in stored[_KEY]:
                if (found := reveal(key, text)) is not None:
                    return found
        raise InvalidLayoutError(
            "the record of the unfinished upgrade has values that only the statements with which "
            "it began can read. Go on with those, or go back with `layout repair --version`."
        )

    @cached_property
    def _first_keys(self) -> list[bytes]:
        return list(islice(self._keys(), 2))

    def _keys(self) -> Iterator[bytes]:
        """The layout's, and then those of the snapshots before it, the last first."""
        session, layout = self._session, self._session.layout
        if layout is None:
            return
        yield key_of(session, layout.written_for(session.engine.name, session.version))
        with suppress(InvalidLayoutError):  # whoever needs a broken snapshot says so
            for version, snapshot in reversed(layout.frozen_versions().items()):
                if version < layout.version:
                    yield key_of(session, snapshot)
