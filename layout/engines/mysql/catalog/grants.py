"""Which types of object a user's privileges hide. The server leaves those out without a word."""

import re
from collections.abc import Iterable, Mapping

from layout.drivers.connection import Row
from layout.engines.mysql import errors
from layout.engines.mysql.session import MysqlSession
from layout.sql.tokens import unquote

LIST = "SHOW GRANTS"
WITHOUT_GRANT_TABLES: list[Row] = [("GRANT ALL PRIVILEGES ON *.* TO everyone",)]  # LIST then fails

_ROUTINES = {"EXECUTE", "ALTER ROUTINE", "CREATE ROUTINE", "SHOW_ROUTINE", "GLOBAL SELECT"}
# For each type: the privileges that reveal it, and the one to ask for.
_REVEALED_BY = {
    "table": ({"SELECT"}, "SELECT"),
    "view": ({"SELECT"}, "SELECT"),
    "sequence": ({"SELECT"}, "SELECT"),
    "trigger": ({"TRIGGER"}, "TRIGGER"),
    "procedure": (_ROUTINES, "EXECUTE"),
    "function": (_ROUTINES, "EXECUTE"),
    "package": (_ROUTINES, "EXECUTE"),
    "event": ({"EVENT"}, "EVENT"),
}
_ALL = {privilege for any_of, _ in _REVEALED_BY.values() for privilege in any_of}
_NAME = r"`(?:[^`]|``)*`"
_GRANT = re.compile(rf"(GRANT|REVOKE) ([A-Z_, ]+) ON (\*|{_NAME})\.\* \w+ ({_NAME}|\S+)")


def of_user(session: MysqlSession) -> list[Row]:
    return session.rows_unless([errors.PREVENTED_BY_OPTION], LIST) or WITHOUT_GRANT_TABLES


def hidden_types(session: MysqlSession, shown: Iterable[Row]) -> dict[str, str]:
    """Each with the privilege that is lacking, from the rows of SHOW GRANTS."""
    held: set[str] = set()
    by_grantee: dict[str, dict[str, set[str]]] = {}  # a user's grants and a role's add up
    for (line,) in shown:
        if not (grant := _GRANT.match(line)):
            continue
        verb, listed, scope, grantee = grant.groups()
        privileges = _ALL if listed == "ALL PRIVILEGES" else set(map(str.strip, listed.split(",")))
        if scope == "*":
            held |= privileges | ({"GLOBAL SELECT"} if "SELECT" in privileges else set())
        elif verb == "GRANT":
            by_grantee.setdefault(grantee, {})[session.key(unquote(scope))] = privileges
        elif session.key(unquote(scope)) == session.key(session.database):
            held -= privileges
    for grants in by_grantee.values():
        held |= _on_database(session, grants)
    return {
        kind: lacking
        for kind, (any_of, lacking) in _REVEALED_BY.items()
        if not held & any_of and (kind != "package" or session.is_mariadb)
    }


def _on_database(session: MysqlSession, grants: Mapping[str, set[str]]) -> set[str]:
    """Of the grants that match, only the most specific counts. MySQL goes by the place of the first
    wildcard, and MariaDB by how much is spelled out; where they disagree, both must allow it."""
    database = session.key(session.database)
    places, lengths = {}, {}
    for scope in grants:
        parts = re.findall(r"\\.|.", scope, re.DOTALL)
        pattern = "".join({"%": ".*", "_": "."}.get(part) or re.escape(part[-1]) for part in parts)
        wild = [index for index, part in enumerate(parts) if part in ("%", "_")]
        if re.fullmatch(pattern, database) and (
            not wild or scope == database or _has_wildcards(session)
        ):
            places[scope] = min(wild, default=len(database) + 1)
            lengths[scope] = len(parts) - len(wild) + (not wild)
    first = [s for rank in (places, lengths) for s in rank if rank[s] == max(rank.values())]
    return set.intersection(*(grants[scope] for scope in first)) if first else set()


def _has_wildcards(session: MysqlSession) -> bool:
    """Under MySQL's partial revokes, % and _ stand for themselves."""
    return session.rows_unless([errors.NO_SUCH_VARIABLE], "SELECT @@partial_revokes") != [(1,)]
