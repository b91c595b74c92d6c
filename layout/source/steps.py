"""Finding a layout's steps. Nothing here imports or runs one."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

from layout.model.errors import InvalidLayoutError
from layout.source import Layout, files, forward, twins
from layout.source.files import Script
from layout.source.prefixes import Renaming

LEGACY = 0  # the step for stores of no known version
FOLDER = files.STEPS

_FILE_NAME = re.compile(r"(?i)(?:([0-9]+)(?:[-_. ].*)?|legacy)\.(?:sql|py)")
_FROM = re.compile(
    r"(?im)^[ \t]*(?:--|#)[ \t]*from(?:_version)?[ \t]*[:=][ \t]*([0-9]\S*?)[ \t;]*$"
)


class StepSource(NamedTuple):
    version: int
    script: Script
    is_sql: bool
    given: Callable[[Any], object] | None = None
    from_version: int | None = None  # if it says so
    renaming: Renaming | None = None  # for what a Python step says and does. SQL has had it.

    @property
    def start(self) -> int:
        """The version that it starts from."""
        return self.from_version or self.version - 1


def folder_of(layout: Layout) -> files.Place | None:
    if layout.path is None:
        return None
    return (layout.path if layout.path.is_dir() else files.parent(layout.path)).joinpath(FOLDER)


def find_steps(layout: Layout) -> dict[int, StepSource]:
    """The steps by the version that each leads to, in order. They are those of the first engine, if
    the layout still has several."""
    layout = layout.for_engine(layout.engines[0]) if layout.engines else layout
    steps: dict[int, StepSource] = {}
    found = sorted([*_in_files(layout), *_given(layout)], key=lambda step: step.version)
    renaming = layout.renaming
    if renaming and layout.authored and found:  # a step may call what only an older version has
        older = layout.authored.frozen_versions().values()
        scripts = [*(step.script for step in found), *(s for each in older for s in each.scripts)]
        renaming = renaming.knowing(script.text for script in scripts)
    for step in found:
        if twin := steps.get(step.version):
            which = f"version {step.version}" if step.version else "legacy stores"
            raise InvalidLayoutError(
                f"two steps for {which}: {twin.script.source} and {step.script.source}"
            )
        if step.version == 1 or step.version > layout.version:
            raise InvalidLayoutError(
                f"{step.script.source}: a step is numbered for the version that it leads to, "
                f"from 2 up to `version`, which is {layout.version}"
            )
        step = step._replace(from_version=_from_version(step))
        if not step.is_sql:
            step = step._replace(renaming=renaming)
        elif renaming:
            source, text = step.script
            step = step._replace(script=Script(source, renaming.sql(text, source)))
        steps[step.version] = step
    _require_chain([step for step in steps.values() if step.version != LEGACY], layout.version)
    return steps


def starts_of(steps: Mapping[int, StepSource]) -> set[int]:
    """The versions from which a step leads on."""
    return {step.start for step in steps.values() if step.version != LEGACY}


def steps_between(steps: Mapping[int, StepSource], start: int, end: int) -> list[StepSource] | None:
    """None unless they lead from the one version to the other."""
    found = [step for version, step in steps.items() if start < version <= end]
    return found if found and (found[0].start, found[-1].version) == (start, end) else None


def existing_steps(layout: Layout) -> dict[int, Script]:
    """The files, whether or not they make a chain."""
    return {step.version: step.script for step in _in_files(layout)}


def _require_chain(steps: list[StepSource], goal: int) -> None:
    for earlier, later in pairwise(steps):
        if later.start < earlier.version:
            raise InvalidLayoutError(
                f"{later.script.source} starts from version {later.start}, and so passes over "
                f"{earlier.script.source}. It must start from version {earlier.version}."
            )
        if later.start > earlier.version:
            raise _gap(earlier.version, later.start)
    if steps and steps[-1].version < goal:
        raise _gap(steps[-1].version, goal)


def _gap(version: int, end: int) -> InvalidLayoutError:
    skipping = f" A step that skips numbers says `-- from: {version}`." if end > version + 1 else ""
    return InvalidLayoutError(
        f"the steps have a gap: none takes version {version} to {version + 1}. "
        f"Add {FOLDER}/{version + 1:04}_name.sql, which may be empty; "
        f"`layout plan` drafts it.{skipping}"
    )


def _from_version(step: StepSource) -> int | None:
    text = step.script.text
    said: list[object] = [
        int(n) if re.fullmatch("[0-9]{1,19}", n) else n for n in _FROM.findall(text)
    ]
    if hasattr(step.given, "from_version"):
        said.append(getattr(step.given, "from_version"))  # noqa: B009 (a Callable has no such name)
    elif not step.is_sql and "from_version" in text:
        said += _assigned(text, "from_version")
    if not said:
        return None
    start = said[0]
    if type(start) is not int or not 0 < start < step.version or said.count(start) < len(said):
        raise InvalidLayoutError(
            f"{step.script.source}: `from` (`from_version` in Python) must be one version below "
            f"the step's own, written as a number, not {', '.join(map(str, said)):.80}"
        )
    return start


def _assigned(code: str, name: str) -> list[object]:
    """What a module gives this name, read without running it."""
    import ast

    try:
        module = ast.parse(code)
    except (SyntaxError, ValueError):  # loading the step reports that
        return []
    found: list[object] = []
    for node in module.body:
        match node:
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                if ast.unparse(target) in (name, f"upgrade.{name}"):
                    found.append(
                        value.value if isinstance(value, ast.Constant) else ast.unparse(value)
                    )
    return found


def _in_files(layout: Layout) -> list[StepSource]:
    folder = folder_of(layout)
    if not (folder and folder.is_dir()):
        return []
    steps: list[StepSource] = []
    own: list[StepSource] = []  # the engine's
    for file in files.listing(folder):
        name, engine = twins.split(file.name) if layout.engines else (file.name, None)
        if engine not in (None, layout.engine):
            continue
        is_sql = name.lower().endswith(".sql")
        named = _FILE_NAME.fullmatch(name)
        if named and not (named[1] and int(named[1]) == 0):
            script = Script(str(file), files.read_text(file))
            script = forward(script, layout.engine) if is_sql else script
            (own if engine else steps).append(StepSource(int(named[1] or LEGACY), script, is_sql))
        elif named or is_sql:
            raise InvalidLayoutError(
                f"{file}: a step's name starts with the version that it leads to: 0002_name.sql"
            )
    replaced = {step.version for step in own}
    return [*own, *(step for step in steps if step.version not in replaced)]


def _given(layout: Layout) -> list[StepSource]:
    steps = []
    for key, step in (layout.upgrades or {}).items():
        version, source = LEGACY if key == "legacy" else key, f"upgrades[{key!r}]"
        if isinstance(step, str):
            steps.append(StepSource(version, Script(source, step), is_sql=True))
        else:
            steps.append(StepSource(version, Script(source, ""), is_sql=False, given=step))
    return steps
