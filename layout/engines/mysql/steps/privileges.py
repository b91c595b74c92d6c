"""A routine's grants go with it, unlike a table's. One that is made anew is given them again."""

from __future__ import annotations

from typing import Any

from layout.engines.mysql import errors
from layout.engines.mysql.secrecy.unfinished import Secrets
from layout.engines.mysql.session import MysqlSession, quote
from layout.sql.statement import Statement

_GRANTS = """SELECT Routine_type, Routine_name, User, Host, Proc_priv FROM mysql.procs_priv
WHERE Db = DATABASE() AND Routine_type = %s AND Routine_name = %s AND Proc_priv <> ''"""
_ROUTINES = ("procedure", "function")


def before(session: MysqlSession, statement: Statement) -> list[Any]:
    """Those of the routine that it drops or replaces. Only an administrator can read them."""
    drops = statement.verb == "DROP" or "REPLACE" in statement.head.words
    if statement.kind not in _ROUTINES or not drops:
        return []
    with session.unless(errors.DENIED):
        rows = session.run(_GRANTS, [statement.kind.upper(), statement.head.key])
        secrets = Secrets(session)
        return [secrets.concealed([*row[:4], _listed(row[4])]) for row in rows]
    return []


def pass_on(session: MysqlSession, statement: Statement, held: list[Any]) -> list[Any]:
    """Returns those whose routine has no successor yet."""
    if statement.verb != "CREATE":
        return held
    made, left = (statement.kind, statement.head.key.lower()), []
    for grant in held:
        kind, name, user, host, privileges = Secrets(session).revealed(grant)
        if (kind.lower(), name.lower()) != made:
            left.append(grant)
            continue
        words = ", ".join(each.replace("Grant", "GRANT OPTION") for each in privileges)
        grantee = f"{quote(user)}@{quote(host)}" if host else quote(user)
        session.run(f"GRANT {words} ON {kind} {quote(name)} TO {grantee}")
    return left


def _listed(privileges: str | set[str]) -> list[str]:
    """The drivers differ in what they make of a SET."""
    return sorted(privileges.split(",") if isinstance(privileges, str) else privileges)
