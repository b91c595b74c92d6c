"""The user variables in a record of unfinished work. A statement may have put a secret in one.

Each is {"concealed": [text, ...]}: under the key of the layout's statements, and, since those may
be corrected before the work goes on, under that of the last snapshot before them.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from layout.engines.mysql.concealment import conceal, key_of, reveal
from layout.engines.mysql.session import MysqlSession
from layout.model.errors import InvalidLayoutError

_KEY = "concealed"


def concealed(session: MysqlSession, variables: Mapping[str, Any]) -> dict[str, Any]:
    own = [name for name in variables if not name.startswith("@@") and variables[name] is not None]
    if not own or session.layout is None:  # a scratch area keeps no record
        return dict(variables)
    keys = list(islice(_keys(session), 2))
    hidden = {name: {_KEY: [conceal(key, variables[name]) for key in keys]} for name in own}
    return {**variables, **hidden}


def revealed(session: MysqlSession, stored: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _revealed(session, name, value) for name, value in stored.items()}


def _revealed(session: MysqlSession, name: str, value: Any) -> Any:
    if not (isinstance(value, dict) and _KEY in value):
        return value
    for key in _keys(session):
        for text in value[_KEY]:
            if (found := reveal(key, text)) is not None:
                return found
    raise InvalidLayoutError(
        f"the unfinished upgrade has set {name}, which only the statements that it began with can "
        "read. Go on with those, or go back with `layout repair --version`."
    )


def _keys(session: MysqlSession) -> Iterator[bytes]:
    """The layout's, and then those of the snapshots before it, the last first."""
    if (layout := session.layout) is None:
        return
    yield key_of(session, layout.written_for(session.engine.name, session.version))
    for version, snapshot in reversed(layout.frozen_versions().items()):
        if version < layout.version:
            yield key_of(session, snapshot)
