"""Reading a step's statements, or importing its function."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import ModuleType
from typing import Any, NamedTuple

from layout.change.editor import Editor
from layout.change.steps.directives import Directives, directives_of
from layout.model.errors import InvalidLayoutError
from layout.source.prefixes import Renaming
from layout.source.steps import StepSource
from layout.sql.statement import Statement

Function = Callable[[Any], object]


class Loaded(NamedTuple):
    """A step that is ready to run."""

    version: int  # that it leads to, or LEGACY
    name: str
    directives: Directives
    groups: Sequence[Sequence[Statement]] = ()  # of a SQL step. Each commits as one, or not at all.
    function: Function | None = None
    is_repair: bool = False
    start: int = 0  # the version that it starts from
    renaming: Renaming | None = None  # of what the function passes to its Step

    @property
    def is_sql(self) -> bool:
        return self.function is None

    @property
    def statements(self) -> list[Statement]:
        return [statement for group in self.groups for statement in group]


def load(source: StepSource, editor: Editor) -> Loaded:
    version, name = source.version, source.script.source
    if not source.is_sql:
        function, attributes = _function(source)
        directives = directives_of(source, editor.dialect, attributes)
        return Loaded(
            version,
            name,
            directives,
            function=function,
            start=source.start,
            renaming=source.renaming,
        )
    statements = editor.statements(source.script)
    directives = directives_of(source, editor.dialect, {})
    groups = _grouped(statements, directives.is_online)
    return Loaded(version, name, directives, groups, start=source.start)


def _grouped(statements: Iterable[Statement], is_online: bool) -> list[list[Statement]]:
    """BEGIN and COMMIT mean something only under `transaction: none`."""
    groups: list[list[Statement]] = []
    begun: Statement | None = None
    for statement in statements:
        if statement.verb in ("BEGIN", "START"):
            if is_online and not begun:
                begun = statement
                groups.append([])
        elif statement.verb in ("COMMIT", "END"):
            begun = None
        elif begun:
            groups[-1].append(statement)
        else:
            groups.append([statement])
    if begun:
        raise begun.invalid("this BEGIN has no COMMIT")
    return [group for group in groups if group]


def _function(source: StepSource) -> tuple[Function, Mapping[str, object]]:
    """With the attributes that may hold its directives."""
    if source.given is not None:
        return source.given, getattr(source.given, "__dict__", {})
    script = source.script
    module = ModuleType(f"_layout_step_{id(source)}")
    module.__file__ = script.source
    sys.modules[module.__name__] = module  # dataclasses look their module up
    try:
        exec(compile(script.text, script.source, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        raise InvalidLayoutError(
            f"{script.source}: cannot be loaded: {type(error).__name__}: {error}"
        ) from error
    finally:
        del sys.modules[module.__name__]
    function: Function | None = getattr(module, "upgrade", None)
    if not callable(function):
        raise InvalidLayoutError(f"{script.source}: it has no `def upgrade(step)`")
    return function, {**vars(module), **getattr(function, "__dict__", {})}
