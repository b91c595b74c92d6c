"""Keeps a script inside the database in which it runs, which may be a scratch one."""

import re
from collections.abc import Collection, Sequence
from itertools import pairwise, product

from layout.engines.mysql.statement import KINDS, MAY_WRITE, has_body, variables
from layout.sql.statement import Statement
from layout.sql.tokens import Token, at, cut

_VERBS = {*MAY_WRITE, *"SET TRUNCATE ANALYZE OPTIMIZE SHOW EXPLAIN SAVEPOINT RELEASE (".split()}
_DYNAMIC = {"PREPARE", "EXECUTE"}
_SERVER_WIDE = {
    *product(("CREATE", "ALTER", "DROP"), ("DATABASE", "SCHEMA", "USER")),
    *(("SET", "GLOBAL"), ("INTO", "OUTFILE"), ("INTO", "DUMPFILE")),
}
_CATALOGS = {"information_schema", "performance_schema"}
# A dump sets these, but they are for whoever runs the transaction and the replication.
_NOT_THE_SCRIPTS = {"@@autocommit", "@@sql_log_bin", "@@global.gtid_purged"}

_DOT_AND_DIGIT = re.compile(r"\.[0-9]")
_BEFORE_AN_OBJECT = frozenset(
    """CALL EVENT EXISTS FROM FUNCTION IGNORE INSERT INTO JOIN PROCEDURE REFERENCES SEQUENCE TABLE
    TO TRIGGER TRUNCATE VIEW""".split()
)


def is_absorbed(statement: Statement) -> bool:
    """Whether it only manages transactions, locks or replication, and is left out."""
    if statement.verb == "SET":
        system = {name for name in variables(statement) if name.startswith("@@")}
        return bool(system) and system <= _NOT_THE_SCRIPTS
    if statement.verb in ("BEGIN", "START"):
        return at(statement.tokens, 1).word in ("", "WORK", "TRANSACTION")
    return statement.verb in ("COMMIT", "LOCK", "UNLOCK")


class Confinement:
    """Admits a script's statements in turn. `own` has the names that mean "this database"."""

    def __init__(self, database: str) -> None:
        self.own = {database}
        self._reaching_out: Statement | None = None
        self._enabling: Statement | None = None  # a procedure that can start an event
        self._revoking: set[str] = set()  # the procedures that may revoke, in lower case

    def admit(self, statement: Statement) -> Statement:
        if "." in statement.words:
            statement = statement.rewritten(unqualified(statement.sql, statement.tokens, self.own))
        self._require_confined(_with_plain_dots(statement))
        return statement

    def _require_confined(self, statement: Statement) -> None:
        self._require_no_revocation(statement)
        _require_local_effect(statement)
        other = _other_database(statement)
        if has_body(statement) and not _is_misplaced(statement):
            # No statement runs an event's body, and in a scratch area nothing else does.
            if statement.kind != "event" and (other or _is_unbounded(statement)):
                self._reaching_out = statement
        elif other:
            raise statement.invalid(
                f"it names the database {other}, and a layout covers only the one in which it "
                "runs. Remove the qualifier."
            )
        if statement.kind == "procedure" and {"ALTER", "EVENT", "ENABLE"} <= statement.words:
            self._enabling = statement
        if (body := self._enabling) and statement.verb == "CALL":
            raise statement.invalid(
                f"it may run procedure {body.head.key} ({body.location}), which could start an "
                "event in a scratch database. Write the ALTER EVENT itself."
            )
        if (body := self._reaching_out) and _may_run(statement, body):
            raise statement.invalid(
                f"it may run {body.kind} {body.head.key} ({body.location}), which can change other "
                f"databases. Move it above that {body.kind}."
            )

    def _require_no_revocation(self, statement: Statement) -> None:
        if statement.words.isdisjoint(("CALL", "REVOKE")):
            return
        calls = (b.key.lower() for a, b in pairwise(statement.tokens) if a.word == "CALL")
        if "REVOKE" not in statement.words and self._revoking.isdisjoint(calls):
            return
        if statement.verb in ("REVOKE", "CALL"):
            raise statement.invalid(
                "it would revoke privileges, which belong to the server's accounts: no check could "
                "hold a store to that. Revoke them outside the layout."
            )
        if statement.kind == "procedure":
            self._revoking.add(statement.head.key.lower())


def _with_plain_dots(statement: Statement) -> Statement:
    """To the server `shop.1e1` is a table in a database. Our tokens, which headers digest, are a
    name and a number, until a blank follows the dot."""
    sql = statement.sql
    if not _DOT_AND_DIGIT.search(sql):
        return statement
    after_names = (b for a, b in pairwise(statement.tokens) if a.key and a.end == b.start)
    ends = [token.start + 1 for token in after_names if _DOT_AND_DIGIT.match(token.text)]
    return statement.rewritten(" ".join(sql[a:b] for a, b in pairwise([0, *ends, len(sql)])))


def _require_local_effect(statement: Statement) -> None:
    verb, tokens = statement.verb, statement.tokens
    opening = " ".join(token.text.upper() for token in tokens[:2])
    if verb in _DYNAMIC:
        raise statement.invalid(f"{verb} hides what it changes: write the statement itself")
    if verb == "ROLLBACK":
        if "TO" not in statement.words:
            raise statement.invalid("ROLLBACK cannot undo DDL on this engine")
    elif verb not in _VERBS and statement.kind not in KINDS:
        raise statement.invalid(f"{opening} is not a statement about this database's objects")
    if verb == "SET":
        for name in variables(statement):
            is_plain = name[2:].isidentifier() and name not in {*_NOT_THE_SCRIPTS, "@@password"}
            if name.startswith("@@") and not is_plain:
                raise statement.invalid(f"{opening}: only the session's own settings may be set")
    if not has_body(statement) and any(
        token.word == "INTO" and at(tokens, index + 1).word in ("OUTFILE", "DUMPFILE")
        for index, token in enumerate(tokens)
    ):
        raise statement.invalid("it would write a file on the server")


def _other_database(statement: Statement) -> str | None:
    """One that it could change. A view and a foreign key only refer to theirs."""
    if "." not in statement.words:
        return None
    tokens = statement.tokens
    for index in databases(tokens):
        is_after_name = tokens[index].start > statement.head.name.start
        only_refers = (
            (statement.kind == "view" and statement.verb != "DROP" and is_after_name)
            or at(tokens, index - 1).word == "REFERENCES"
            or tokens[index].key.lower() in _CATALOGS
        )
        if not only_refers:
            return tokens[index].key
    return None


def reaches_out(statement: Statement) -> bool:
    """Whether it names another database's objects at all, or has a body that could."""
    tokens = _with_plain_dots(statement).tokens
    is_named = any(tokens[index].key.lower() not in _CATALOGS for index in databases(tokens))
    return is_named or (has_body(statement) and _is_unbounded(statement))


def _is_unbounded(body: Statement) -> bool:
    """Whether it has statements that reach further than the names in it show."""
    if body.words & _DYNAMIC:
        return True
    possible = {pair for pair in _SERVER_WIDE if body.words.issuperset(pair)}
    return bool(possible) and not possible.isdisjoint(pairwise(t.word for t in body.tokens))


def _is_misplaced(statement: Statement) -> bool:
    """Whether the object itself, or a trigger's table, is in another database."""
    tokens = statement.tokens
    on = next((i for i, token in enumerate(tokens) if token.word == "ON"), len(tokens))
    is_on_other = statement.kind == "trigger" and at(tokens, on + 2).word == "."
    renames = (i for i, token in enumerate(tokens) if token.word == "RENAME")
    is_moved = statement.verb == "ALTER" and any(at(tokens, i + 3).word == "." for i in renames)
    return is_on_other or is_moved or bool(statement.head.schema)


def _may_run(statement: Statement, body: Statement) -> bool:
    if statement.verb in MAY_WRITE:
        return True
    is_evaluated = statement.verb == "SET" or statement.kind == "table"
    return is_evaluated and body.kind == "function" and body.head.key.upper() in statement.words


def databases(tokens: Sequence[Token]) -> list[int]:
    """The positions of the names that stand for a database, and not for a column's table."""
    dots = {index for index, token in enumerate(tokens) if token.word == "."}
    firsts = [i - 1 for i in sorted(dots) if at(tokens, i - 1).key and i - 2 not in dots]
    if not firsts or tokens[0].word in ("DROP", "RENAME", "ANALYZE", "OPTIMIZE"):
        return firsts
    # A table or an alias that qualifies a column is introduced somewhere in its statement.
    introduced = {token.key.lower() for i, token in enumerate(tokens) if i + 1 not in dots}
    introduced |= {"new", "old"}

    def is_database(index: int) -> bool:
        before = at(tokens, index - 1).word
        if before == "FROM" and at(tokens, index - 3).word == "(":  # EXTRACT(YEAR FROM t.day)
            before = ""
        return (
            at(tokens, index + 3).word in (".", "(")
            or before in _BEFORE_AN_OBJECT
            or (before == "UPDATE" and at(tokens, index - 2).word != "KEY")
            or (before == "ON" and at(tokens, index + 3).word == "FOR")
            or (before == "(" and at(tokens, index - 2).word in ("NEXTVAL", "LASTVAL", "SETVAL"))
            or tokens[index].key.lower() not in introduced
        )

    return list(filter(is_database, firsts))


def unqualified(sql: str, tokens: Sequence[Token], names: Collection[str]) -> str:
    """The text without the qualifiers that name one of these databases."""
    own = [index for index in databases(tokens) if tokens[index].key in names]
    return cut(sql, [(tokens[index].start, tokens[index + 1].end) for index in own])
