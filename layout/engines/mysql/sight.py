"""Which types of object the user's privileges let it list. The server omits the rest silently."""

import re

from layout.engines.mysql import lexical
from layout.engines.mysql.session import Session

_ROUTINES = {"EXECUTE", "ALTER ROUTINE", "CREATE ROUTINE", "SHOW_ROUTINE", "GLOBAL SELECT"}
# For each type: the privileges that reveal it, and the one to ask for.
_REVEALED_BY = {
    "table": ({"SELECT"}, "SELECT"),
    "view": ({"SELECT"}, "SELECT"),
    "sequence": ({"SELECT"}, "SELECT"),
    "trigger": ({"TRIGGER"}, "TRIGGER"),
    "procedure": (_ROUTINES, "EXECUTE"),
    "function": (_ROUTINES, "EXECUTE"),
    "event": ({"EVENT"}, "EVENT"),
}
_GRANT = re.compile(r"(GRANT|REVOKE) ([A-Z_, ]+) ON (\*|`(?:[^`]|``)+`)\.\* ")


def hidden_types(session: Session) -> dict[str, str]:
    """Each with the privilege that is lacking on the database."""
    held: set[str] = set()
    for (line,) in session.run("SHOW GRANTS"):
        if (grant := _GRANT.match(line)) and _covers(grant[3], session):
            privileges = {privilege.strip() for privilege in grant[2].split(",")}
            if grant[3] == "*" and "SELECT" in privileges:
                privileges.add("GLOBAL SELECT")
            held = held | privileges if grant[1] == "GRANT" else held - privileges
    if "ALL PRIVILEGES" in held:
        return {}
    return {kind: lacking for kind, (any_of, lacking) in _REVEALED_BY.items() if not held & any_of}


def _covers(scope: str, session: Session) -> bool:
    if scope == "*":
        return True
    parts = re.findall(r"\\.|.", session.key(lexical.code(scope)[0].name), re.DOTALL)
    pattern = "".join({"%": ".*", "_": "."}.get(part) or re.escape(part[-1]) for part in parts)
    return re.fullmatch(pattern, session.key(session.database)) is not None
