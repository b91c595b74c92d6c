"""What one statement does, as its words tell."""

from __future__ import annotations

import re

from layout.engines.postgres.session import schemas_in
from layout.sql.dialects import POSTGRES
from layout.sql.statement import Statement
from layout.sql.tokens import NAME, STRING, Token, Tokens, at

# Beside the search path, these change what later statements make, and give no sign of it.
FILE_SETTINGS = ("role", "timezone", "datestyle", "intervalstyle")

_RUNS_CODE = "DO CALL SELECT WITH INSERT UPDATE DELETE MERGE COPY REFRESH".split()
# These match what `spelled` gives. sqlglot's parser knows none of these statements.
_ENDING = re.compile(r"(?:begin|start|commit|end|abort|prepare transaction|rollback(?!.* to ))\b")
_PRIVILEGES = re.compile(
    r"grant |revoke |alter default privileges |alter (?!.* rename ).*[^,] owner to \S+$"
    r"|comment on (?:extension|schema) |(?:re)?set (?:role|session authorization)\b"
)
_SEARCH_PATH = re.compile(
    r"set (?:session |local )?(?:search_path|schema) "
    r"|select (?:pg_catalog \. )?set_config \( 'search_path' , '[^']*' , \w+ \)$"
)
_ROLES = re.compile(r"(?:create|alter) (?:role|group|user(?! mapping ))\b")


def spelling(token: Token) -> str:
    return token.key if token.kind == NAME and token.word else token.text


def spelled(statement: Statement) -> str:
    """Its tokens as they were written, folded and one space apart."""
    return " ".join(map(spelling, statement.tokens))


def content_of(token: Token) -> str:
    """A name as the server stores it, or what is between a string's quotes."""
    if token.kind == STRING and token.text[0] == "$":
        tag = token.text.index("$", 1) + 1
        return token.text[tag:-tag]
    return token.key or (token.value if token.kind == STRING else token.text)


def body_of(block: Tokens) -> Tokens:
    """That of a DO."""
    strings = (
        t for i, t in enumerate(block) if t.kind == STRING and at(block, i - 1).word != "LANGUAGE"
    )
    return [token for text in strings for token in POSTGRES.tokens(content_of(text))]


def ends_transaction(statement: Statement) -> bool:
    return bool(_ENDING.match(spelled(statement)))


def is_about_privileges(statement: Statement) -> bool:
    return statement.verb not in _RUNS_CODE and bool(_PRIVILEGES.match(spelled(statement)))


def revokes_unseen(statement: Statement) -> bool:
    """Whether it may revoke something on objects that it does not name for all to see."""
    if statement.verb == "DO":
        return "revoke" in statement.sql.lower()
    return "REVOKE" in statement.words and sets_own_defaults(statement)


def sets_own_defaults(statement: Statement) -> bool:
    """The default privileges of whoever runs it."""
    words = spelled(statement) if statement.verb == "ALTER" else ""
    return words.startswith("alter default privileges ") and not re.search(
        " for (role|user) ", words
    )


def is_about_roles(statement: Statement) -> bool:
    return statement.kind in ("role", "group", "user") and bool(_ROLES.match(spelled(statement)))


def may_name_roles(statement: Statement) -> bool:
    return statement.kind in ("policy", "schema", "user") or is_about_privileges(statement)


def is_concurrent(statement: Statement) -> bool:
    """Whether it has the CONCURRENTLY that no transaction may hold."""
    if statement.kind == "index":
        return "CONCURRENTLY" in statement.head.words
    if statement.verb == "REINDEX":
        return "CONCURRENTLY" in statement.words
    return statement.verb == "ALTER" and statement.tokens[-1].word == "CONCURRENTLY"


def shortened(name: str) -> str:
    """The server cuts a name to 63 bytes."""
    return name.encode()[:63].decode(errors="ignore")


def runs_code(statement: Statement) -> bool:
    """Whether it may call a routine or fire a trigger."""
    if statement.verb != "SELECT":
        return statement.verb in _RUNS_CODE
    is_counter = re.match(r"select (?:pg_catalog \. )?setval \(", spelled(statement))
    return not is_counter and path_set_by(statement) is None


def path_set_by(statement: Statement) -> list[str] | None:
    """The schemas that the statement puts on the search path, if that is what it does."""
    if statement.verb not in ("SET", "SELECT") or not _SEARCH_PATH.match(spelled(statement)):
        return None
    if statement.verb == "SELECT":
        return schemas_in(statement.tokens[-4].value)
    syntax = ("SESSION", "LOCAL", "SEARCH_PATH", "SCHEMA", "TO", "=", "DEFAULT", ",")
    listed = (content_of(token) for token in statement.tokens[1:] if token.word not in syntax)
    return [name for name in listed if name not in ("", "$user")]


def setting_of(statement: Statement) -> str | None:
    """The one among FILE_SETTINGS that it sets, if any."""
    if statement.verb != "SET":
        return None
    words = spelled(statement).replace(" time zone ", " timezone ", 1).split()
    name = next((word for word in words[1:] if word not in ("session", "local")), "")
    return name if name in FILE_SETTINGS else None


def is_about_schema(statement: Statement, name: str) -> bool:
    """Whether it creates or drops this schema, and does no more."""
    head = statement.head
    if head.verb not in ("CREATE", "DROP") or (head.kind, head.key) != ("schema", name):
        return False
    rest = [token.word for token in statement.tokens if token.start > head.name.start]
    return rest in ([], ["CASCADE"]) or (len(rest) == 2 and rest[0] == "AUTHORIZATION")
