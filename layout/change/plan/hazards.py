"""What could go wrong when a step meets a store that has rows and is in use.

The two versions' catalogs say what the step does, and its statements say where.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from difflib import get_close_matches

from layout.change.plan import renames
from layout.change.rows.demands import Demand, between
from layout.engines.ddl import Ddl, Hazard, Risk
from layout.model.catalog import Column, Object
from layout.model.change.alteration import Alteration, is_generated
from layout.model.change.grouping import grouped
from layout.model.errors import InvalidLayoutError
from layout.model.text import fold, suggestion
from layout.sql.alter import column_changes
from layout.sql.head import DEFINES
from layout.sql.statement import Statement
from layout.sql.tokens import find, inside, split

_CONSTRAINING = {"CHECK", "UNIQUE", "PRIMARY", "REFERENCES", "NULL", "EXCLUDE"}
_CONVERTING = "TYPE MODIFY CHANGE CONVERT AS"
_DECLARED = re.compile(r"\s*(\S+)\s+(\S.*?)\s*")


def hazards(
    ddl: Ddl,
    step: Sequence[Statement],
    observed: Sequence[Hazard] = (),
    costs: Sequence[Hazard] = (),
) -> list[Hazard]:
    """In the order of the statements. Each stands once, and a cost once for each statement."""
    found = [*ddl.hazards(step), *_Step(ddl, step).hazards(), *observed] if step else []
    unique = {(each.kind, fold(each.name), ""): each for each in reversed(found)}
    unique |= {(each.kind, fold(each.name), each.statement.sql): each for each in costs}
    places = {(each.location, each.sql): place for place, each in enumerate(step)}

    def order(hazard: Hazard) -> tuple[int, str, str]:
        place = places.get((hazard.statement.location, hazard.statement.sql), len(step))
        return place, hazard.kind, hazard.name

    return sorted(unique.values(), key=order)


def accepted(step: str, lines: Iterable[str]) -> set[tuple[str, str]]:
    found = set()
    for text in lines:
        declared = _DECLARED.fullmatch(text)
        if declared and (kind := declared[1].lower()) in tuple(Risk):
            found |= {(kind, fold(name.strip(" \t\"'`;"))) for name in declared[2].split(",")}
        elif get_close_matches(word := (text.split() or [""])[0], tuple(Risk), cutoff=0.8):
            # Any other text is a comment that happens to begin with the word.
            raise InvalidLayoutError(
                f"{step}: a hazard is accepted as KIND NAME, not as "
                f'"{text.strip():.60}". {suggestion(word, Risk)}'
            )
    return found


def is_accepted(hazard: Hazard, declared: Collection[tuple[str, str]]) -> bool:
    """A table's name stands for its columns too."""
    name = fold(hazard.name)
    return any((hazard.kind, each) in declared for each in (name, name.rpartition(".")[0]))


class _Step:
    def __init__(self, ddl: Ddl, step: Sequence[Statement]) -> None:
        self._ddl, self._step = ddl, step
        self._names = [ddl.mentions(statement.sql) for statement in step]
        self._places = grouped(range(len(step)), lambda place: self._names[place])  # by each name
        self._blocks = [place for place, each in enumerate(step) if each.verb == "DO"]
        old, new = [*ddl.old.values()], [*ddl.new.values()]
        self._had, self._has = renames.tables_of(old), renames.tables_of(new)
        self._renames = renames.made_by(step, old, new)
        types = dict(renames.types_renamed_by(step))
        made = {each.head.key for each in step if each.verb == "CREATE"}
        self._types = {name: heir for name, heir in types.items() if name not in made}

    def hazards(self) -> Iterator[Hazard]:
        ddl = self._ddl
        for name, old in self._had.items():
            new = self._has.get(self._renames.tables.get(name, name))
            if new is None or name in self._renames.tables:
                where = self._blamed([old], (), "RENAME SCHEMA" if new else "DROP DETACH")
                yield _gone(old.name, "renamed" if new else "dropped", where)
                if new is None and ddl.holds_rows(old):
                    yield Hazard(
                        Risk.LOSES_DATA, ddl.keeper(old).name, "its rows are dropped", where
                    )
            if new and ddl.holds_rows(old):
                yield from self._of_table(old, new, self._renames.columns[name])
        for identity, view in ddl.old.items():
            if view.type == "view" and identity not in ddl.new and fold(view.name) not in self._has:
                yield _gone(view.name, "dropped", self._blamed([view], (), "DROP"))
        for place, statement in enumerate(self._step):
            yield from self._of_replacement(statement, place)

    def _of_table(self, old: Object, new: Object, renamed: dict[str, str]) -> Iterator[Hazard]:
        ddl, tables = self._ddl, [old, new]
        for name in renamed:
            yield _gone(
                f"{old.name}.{name}", "renamed", self._blamed(tables, [name], "RENAME CHANGE")
            )
        heirs = {fold(column.name): column for column in new.columns}
        columns = (
            c._replace(key=heirs[heir].key) if (heir := renamed.get(fold(c.name))) else c
            for c in old.columns
        )
        old = old._replace(columns=tuple(map(self._with_renamed_type, columns)))
        change = Alteration.of(old, new)
        for column in change.dropped:
            name, where = f"{old.name}.{column.name}", self._blamed(tables, [column.name], "DROP")
            yield _gone(name, "dropped", where)
            if not is_generated(column):
                yield Hazard(Risk.LOSES_DATA, name, "its values are dropped", where)
        for before, column in change.changed:
            is_replaced = is_generated(column) and not is_generated(before)
            if is_replaced or (ddl.may_convert(before, column) and not is_generated(column)):
                why = f"its values {'are replaced' if is_replaced else 'may be converted'}"
                where = self._blamed(tables, [column.name], _CONVERTING)
                yield Hazard(Risk.LOSES_DATA, f"{new.name}.{column.name}", why, where)
        for demand in between(ddl, old, new):
            yield from self._of_demand(demand, tables, {*renamed.values()})

    def _with_renamed_type(self, column: Column) -> Column:
        schema, dot, name = column.type.removesuffix("[]").rpartition(".")
        if (heir := self._types.get(name.strip('"'))) is None:
            return column
        brackets = "[]" if column.type.endswith("[]") else ""
        return column._replace(type=schema + dot + self._ddl.name(heir) + brackets)

    def _of_demand(
        self, demand: Demand, tables: list[Object], renamed: set[str]
    ) -> Iterator[Hazard]:
        words = {token.word for token in self._ddl.dialect.tokens(demand.rule)} & _CONSTRAINING
        where = self._blamed(tables, demand.columns, " ".join(words) or _CONVERTING, demand.label)
        # A rename rewrites the constraints that name it, and demands nothing of any row.
        moved = {*renamed, *self._renames.tables.values()} - {fold(demand.table.name)}
        is_rename = "RENAME" in where.words and where.words.isdisjoint({"ADD", "SET", "MODIFY"})
        if is_rename or (moved & self._ddl.mentions(demand.rule) and not self._says(demand, words)):
            return
        name = demand.table.name
        if len(demand.columns) == 1:
            name += f".{demand.columns[0]}"
        if demand.lacks_value:
            why = "a build that does not know the column cannot insert a row"
            yield Hazard(Risk.BREAKS_OLD_BUILDS, name, why, where)
        if not (demand.lacks_value and self._is_filled(demand)):
            yield Hazard(Risk.DEPENDS_ON_ROWS, name, f"a row may break {demand.rule:.120}", where)

    def _says(self, demand: Demand, words: set[str]) -> bool:
        """Whether a statement of the step spells such a constraint out."""
        mentioning = self._mentioning([demand.table], demand.columns)
        return not words or any(words & statement.words for statement in mentioning)

    def _is_filled(self, demand: Demand) -> bool:
        for statement in self._mentioning([demand.table], demand.columns):
            if statement.verb in ("UPDATE", "INSERT"):
                return True
            if statement.verb == "ALTER" and {"ADD", "DEFAULT"} <= statement.words:
                return True
        return False

    def _of_replacement(self, statement: Statement, place: int) -> Iterator[Hazard]:
        """No catalog shows a table or a column that is dropped and made again. Its values are
        lost, unless an earlier statement has copied or renamed it."""
        if statement.kind != "table" or statement.verb not in ("DROP", "ALTER"):
            return
        for effect in statement.effects:
            name, key = renames.table_named(statement, effect.key, self._had), fold(effect.key)
            table = self._had.get(name)
            if not (table and name in self._has and self._ddl.holds_rows(table)):
                continue
            saved = [
                self._names[earlier]
                for earlier in self._places.get(key, ())
                if earlier < place and self._step[earlier].words & {"SELECT", "UPDATE", "RENAME"}
            ]
            if effect.action == "DROP" and not saved:
                yield Hazard(Risk.LOSES_DATA, table.name, "its rows are dropped", statement)
            elif effect.action == "DROP":
                yield from self._of_copying(table, place)
            for column in (c for c in table.columns if not is_generated(c)):
                is_dropped = fold(column.name) in column_changes(statement.actions)[1]
                if is_dropped and not any(fold(column.name) in names for names in saved):
                    subject = f"{table.name}.{column.name}"
                    yield Hazard(Risk.LOSES_DATA, subject, "its values are dropped", statement)

    def _of_copying(self, table: Object, place: int) -> Iterator[Hazard]:
        """A table that is copied and dropped keeps only the rows and values that go as they are."""
        kept = {*renames.columns_of(self._has[fold(table.name)])}
        kept &= {fold(column.name) for column in table.columns if not is_generated(column)}
        for statement in (
            self._step[n] for n in self._naming([fold(table.local_name)]) if n < place
        ):
            tokens = statement.tokens
            start, end = find(tokens, "SELECT"), find(tokens, "FROM")
            is_from_it = fold(table.local_name) in (fold(t.key) for t in tokens[end + 1 : end + 4])
            if statement.verb != "INSERT" or not is_from_it:
                continue
            if find(tokens, "WHERE", "GROUP", "LIMIT", "DISTINCT") < len(tokens):
                yield Hazard(Risk.LOSES_DATA, table.name, "only some rows are copied", statement)
            listed = [fold(each[0].key) for each in split(inside(tokens[:start]))]
            names = listed or renames.columns_of(self._has[fold(table.name)])
            for name, value in zip(names, split(tokens[start + 1 : end]), strict=False):
                words = [token for token in value if token.word not in ("(", ")")]
                is_plain = len(words) == 1 or (len(words) == 3 and words[1].word == ".")
                is_itself = is_plain and (words[-1].word == "*" or fold(words[-1].key) == name)
                if name in kept and not is_itself:
                    why = "its values are overwritten"
                    yield Hazard(Risk.LOSES_DATA, f"{table.name}.{name}", why, statement)

    def _mentioning(self, tables: Sequence[Object], columns: Iterable[str]) -> list[Statement]:
        hosts = {fold(item.local_name) for item in tables}
        wanted = {*map(fold, columns)}
        return [self._step[place] for place in self._naming(hosts) if wanted <= self._names[place]]

    def _naming(self, names: Iterable[str]) -> list[int]:
        """The places of the statements that have any of them."""
        return sorted({place for name in names for place in self._places.get(name, ())})

    def _blamed(
        self, tables: Sequence[Object], columns: Iterable[str], words: str, label: str = ""
    ) -> Statement:
        """The statement that does it: one of these tables' own, in which a clause has one of the
        words and names the columns. Failing that, whichever comes nearest."""
        hosts, wanted = {fold(item.local_name) for item in tables}, {*map(fold, columns)}
        hosts |= {fold(key.rpartition(".")[2]) for item in tables for key in item.parents}

        def likeness(statement: Statement) -> tuple[bool, ...]:
            subjects = {fold(name) for e in statement.effects for name in (e.key, e.table)}
            clauses = [action.tokens for action in statement.actions] or [statement.tokens]
            saying = [c for c in clauses if any(token.word in words.split() for token in c)]
            names = [{fold(token.key) for token in clause} for clause in saying]
            return (
                statement.verb in DEFINES and not hosts.isdisjoint(subjects),
                any(label and label in each for each in names),
                any(wanted <= each for each in names),
                statement.verb != "SET" and statement.kind not in ("function", "procedure"),
                wanted <= self._ddl.mentions(statement.sql),
                statement.kind == "table",
            )

        candidates = [self._step[place] for place in sorted({*self._naming(hosts), *self._blocks})]
        return max(candidates or self._step, key=likeness)


def _gone(name: str, how: str, statement: Statement) -> Hazard:
    why = f"it is {how}, and a build that still uses it fails"
    return Hazard(Risk.BREAKS_OLD_BUILDS, name, why, statement)
