"""What statements create, as far as reading them tells. No engine runs them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import cycle, dropwhile

from sqlglot import exp

from layout.model.catalog import Clause, Object
from layout.model.text import fold
from layout.sql.alter import DropConstraint
from layout.sql.dialects import POSTGRES
from layout.sql.effects import ALTER, CREATE, DROP, RENAME, Effect, is_tractable, parse
from layout.sql.statement import Statement
from layout.sql.tables import altered, with_item, without_key
from layout.sql.tokens import Tokens, at, find, inside, split, text_of

_RELATIONS = ("table", "view", "sequence")  # these share their names
_MODES = ("IN", "INOUT", "VARIADIC")

# The words for PostgreSQL's kinds of object, after CREATE and its modifiers.
_KIND = re.compile(
    r"(?:event trigger|text search \w+|access method|data wrapper"
    r"|operator (?:class|family)|user mapping|(?:default |trusted |procedural )*(?:conversion"
    r"|language)|aggregate|cast|collation|database|domain|extension|function|group|index"
    r"|operator|policy|procedure|publication|role|routine|rule|schema|sequence|server"
    r"|statistics|subscription|table|tablespace|transform|trigger|type|user|view)(?![^ ])"
)
_WITHOUT_SCHEMAS = ("trigger", "policy", "schema", "extension", "role")
_ROUTINES = ("function", "procedure", "aggregate", "routine")

_Place = tuple[str, str, str, str]


def named(statements: Iterable[Statement]) -> list[Object]:
    """The objects that are left at the end, each with its name and its statement's location."""
    return _Names(statements).objects


def outlined(statements: Iterable[Statement]) -> list[Object]:
    """The same under names that tell them apart, with their definitions as they are written."""
    return _Outline(statements).objects


class _Names:
    def __init__(self, statements: Iterable[Statement]) -> None:
        self._made: dict[_Place, Object] = {}
        # Where each name has been, or been referred to, so that no statement looks at every object.
        self._mentions: dict[str, dict[_Place, None]] = {}
        for statement in statements:
            self._read(statement)
        self.objects = list(self._made.values())

    def _read(self, statement: Statement) -> None:
        for effect in statement.effects:
            self._follow(effect, statement)

    def _put(self, place: _Place, item: Object) -> None:
        self._made[place] = item
        for key in {item.key, item.table, *(clause.target for clause in item.clauses)}:
            self._mentions.setdefault(key, {})[place] = None

    def _mentioning(self, key: str) -> list[_Place]:
        places = [place for place in self._mentions.get(key, ()) if place in self._made]
        self._mentions[key] = dict.fromkeys(places)
        return places

    def _follow(self, effect: Effect, statement: Statement) -> _Place:
        place, made = self._place(effect), self._made
        if effect.action == CREATE and not ("IF" in statement.head.words and place in made):
            # An index may have no name of its own.
            place = place if effect.key else (*place[:3], statement.location + statement.sql)
            new = Object(effect.kind, effect.key, effect.key, effect.table, statement.sql)
            self._put(place, new._replace(location=statement.location))
        elif effect.action == DROP and place in made:
            if made.pop(place).type in _RELATIONS:
                for other in self._mentioning(effect.key):
                    if made[other].table == effect.key:
                        del made[other]
        elif effect.action == RENAME:
            new = Object(effect.kind, "", "", location=statement.location)
            moved = made.pop(place, new)._replace(name=effect.new_key, key=effect.new_key)
            self._put((*place[:3], effect.new_key), moved)
            for other in self._mentioning(effect.key):
                self._put(other, _repointed(made[other], effect))
        return place

    def _place(self, effect: Effect) -> _Place:
        """A name without a schema or a table stands for the one that has been made, if any."""
        space = "relation" if effect.kind in _RELATIONS else effect.kind
        place = space, effect.schema, effect.table, effect.key
        if place in self._made or effect.action == CREATE:
            return place
        alike = (p for p in self._mentioning(effect.key) if (p[0], p[3]) == (space, effect.key))
        alike = (p for p in alike if effect.table in ("", self._made[p].table))
        return next((p for p in alike if not (effect.schema and p[1] not in ("", place[1]))), place)


class _Outline(_Names):
    """A key here has its schema, unless that is `public`, and a routine's has its arguments."""

    def __init__(self, statements: Iterable[Statement]) -> None:
        self._path = [""]
        self._latest: dict[tuple[str, str], str] = {}  # the last key of each kind and bare name
        super().__init__(statements)

    def _read(self, statement: Statement) -> None:
        tokens = statement.tokens
        if statement.verb in ("SET", "RESET") and "SEARCH_PATH" in statement.head.words[:2]:
            listed = tokens[find(tokens, "TO", "=") + 1 :]
            names = (t.key or t.value for t in listed if t.word not in (",", "DEFAULT"))
            self._path = [name for name in names if name != "$user"] or [""]
        is_postgres = statement.dialect is POSTGRES  # a MySQL layout is one database
        for written in self._qualified(statement) if is_postgres else statement.effects:
            effect = written._replace(schema="")
            place = self._follow(effect, statement)
            item = self._made.get(place)
            if (effect.action, effect.kind) == (DROP, "index"):  # MySQL's may be part of its table
                place = "relation", "", "", effect.table
                if table := self._made.get(place):
                    self._put(place, without_key(table, effect.key, f"DROP INDEX {effect.key}"))
            elif item:
                item = self._edited(item, effect, statement) if effect.kind == "table" else item
                if item.sql is statement.sql and not (item.columns or item.clauses):
                    item = item._replace(clauses=(Clause("definition", "", text_of(tokens)),))
                self._put(place, item)

    def _qualified(self, statement: Statement) -> Iterator[Effect]:
        if unusual := _of_long_kind(statement):
            yield unusual
            return
        tokens = [token for token in statement.tokens if token.start >= statement.head.name.start]
        items = split(tokens) if statement.verb == DROP else [tokens]
        for effect, item in zip(statement.effects, cycle(items)):
            name, schema, table = effect.key, effect.schema, effect.table
            if table:
                on = find(statement.tokens, "ON") + 1
                on += at(statement.tokens, on).word == "ONLY"
                table = self._key(_name_at(statement.tokens, on)[0], table)
                schema = table.removesuffix(effect.table)[:-1] or "public"
            arguments = _arguments(item) if effect.kind in _ROUTINES else ""
            if effect.kind in _WITHOUT_SCHEMAS or not name:
                key = name
            elif effect.action == CREATE:
                key = _joined(schema or self._path[0], name) + arguments
            else:
                if effect.action == DROP and "IF" in statement.head.words and len(self._path) == 1:
                    schema = schema or self._path[0] or "public"  # not another schema's namesake
                key = self._key(schema, name + arguments, effect.kind)
                if effect.action in (ALTER, RENAME) and not self._is_made(key):
                    key = name + arguments  # the store's own schema may have any name
            arguments = key[key.find("(") :] if effect.kind in _ROUTINES and "(" in key else ""
            new_key = (
                effect.new_key and key.removesuffix(name + arguments) + effect.new_key + arguments
            )
            if effect.action == ALTER and [t.word for t in tokens[-3:-1]] == ["SET", "SCHEMA"]:
                new_key = _joined(tokens[-1].key, name + arguments)
            if effect.action == CREATE or new_key:
                self._latest[effect.kind, effect.new_key or name] = new_key or key
            action = RENAME if new_key else effect.action
            yield Effect(action, effect.kind, "", key, table, new_key)

    def _key(self, schema: str, name: str, kind: str = "table") -> str:
        """Of what a statement refers to."""
        keys = [_joined(each, name) for each in ([schema] if schema else self._path)]
        latest = self._latest.get((kind, name), keys[0])
        is_its_schemas = not schema or latest.partition("(")[0] == keys[0]
        return next(filter(self._is_made, keys), latest if is_its_schemas else keys[0])

    def _is_made(self, key: str) -> bool:
        return any(place[3] == key and place in self._made for place in self._mentions.get(key, ()))

    def _edited(self, table: Object, effect: Effect, statement: Statement) -> Object:
        tokens = [token for token in statement.tokens if token.start > statement.head.name.start]
        if effect.action == CREATE and table.sql is statement.sql and at(tokens, 0).word == "(":
            for item in split(inside(tokens)):
                table = with_item(table, item, statement)
        elif effect.action == ALTER:
            for action in statement.actions:
                table = altered(table, action, statement)
                if isinstance(action, DropConstraint) and action.tokens[1].word in ("INDEX", "KEY"):
                    self._follow(Effect(DROP, "index", "", action.name, table.key), statement)
        clauses = (
            c._replace(target=self._key(*c.target.split("\0"))) if "\0" in c.target else c
            for c in table.clauses
        )
        return table._replace(clauses=tuple(clauses))


def _of_long_kind(statement: Statement) -> Effect | None:
    """A head takes one word for the kind, whatever that word is."""
    if statement.verb not in (CREATE, DROP):
        return None
    words = list(dropwhile(lambda token: token.word in POSTGRES.modifiers, statement.tokens[1:20]))
    kind = _KIND.match(" ".join(fold(token.text) for token in words))
    if not kind and statement.verb == CREATE:
        raise statement.invalid(f'syntax error at or near "{at(words, 0).text:.40}"')
    if not kind or " " not in kind[0]:
        return None
    name = [t for t in words[kind[0].count(" ") + 1 :] if t.word not in ("IF", "EXISTS")]
    key = "" if kind[0] == "user mapping" else _joined(*_name_at(name, 0))
    return Effect(statement.verb, kind[0], "", key)


def _name_at(tokens: Tokens, index: int) -> tuple[str, str]:
    """Its schema, if it is written, and its key."""
    if at(tokens, index + 1).word == ".":
        return tokens[index].key, at(tokens, index + 2).key
    return "", at(tokens, index).key


def _joined(schema: str, name: str) -> str:
    return name if schema in ("", "public") else f"{schema}.{name}"


def _arguments(tokens: Tokens) -> str:
    """The types by which PostgreSQL tells routines of one name apart."""
    if find(tokens, "(") == len(tokens):
        return ""
    types = []
    for item in split(inside(tokens)):
        words = [t for t in item[: find(item, "DEFAULT", "=")] if t.word not in _MODES]
        if not any(token.word == "OUT" for token in item[:2]):
            casts = (f"SELECT CAST(NULL AS {text_of(words[skip:])})" for skip in (0, 1))
            trees = (parse(cast, POSTGRES) for cast in casts if is_tractable(item))
            kinds = (tree.find(exp.DataType) for tree in trees if tree)
            kind = next((each.sql(POSTGRES.name) for each in kinds if each), text_of(words))
            types.append(re.sub(r"\(.*\)", "", kind).lower())
    return f"({', '.join(types)})"


def _repointed(item: Object, rename: Effect) -> Object:
    if rename.kind not in _RELATIONS:
        return item
    new = {rename.key: rename.new_key}
    clauses = tuple(c._replace(target=new.get(c.target, c.target)) for c in item.clauses)
    return item._replace(table=new.get(item.table, item.table), clauses=clauses)
