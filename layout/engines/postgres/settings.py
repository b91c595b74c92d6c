"""Putting a session's settings back after other people's SQL has run in it."""

from collections.abc import Iterator
from contextlib import contextmanager

from layout.engines.postgres.session import Session

# In this order: setting the session's user resets the role, and both decide what else may be set.
_CURRENT = """
SELECT name, pg_catalog.current_setting(name) FROM (
    VALUES (1, 'session_authorization'), (2, 'role')
    UNION ALL
    SELECT 3, name FROM pg_catalog.pg_settings
    WHERE context IN ('user', 'superuser') AND name NOT LIKE 'transaction%'
) s (place, name) ORDER BY place
"""


@contextmanager
def restored(session: Session) -> Iterator[None]:
    """After an error there is nothing to do here, as the rollback undoes every SET."""
    before = session.run(_CURRENT)
    yield
    after: dict[str, str] = dict(session.run(_CURRENT))
    changed = {name: value for name, value in before if after.get(name, value) != value}
    session.configure(changed, local=session.in_transaction)
