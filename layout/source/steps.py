"""Finding a layout's steps. Nothing here imports or runs one."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from layout.model.errors import InvalidLayoutError
from layout.source import Layout, files, forward
from layout.source.files import Script

LEGACY = 0  # the step for stores of no known version
FOLDER = files.STEPS

_FILE_NAME = re.compile(r"(?i)(?:([0-9]+)(?:[-_. ].*)?|legacy)\.(?:sql|py)")


class StepSource(NamedTuple):
    version: int
    script: Script
    is_sql: bool
    given: Callable[[Any], object] | None = None


def folder_of(layout: Layout) -> files.Place | None:
    if layout.path is None:
        return None
    return (layout.path if layout.path.is_dir() else files.parent(layout.path)).joinpath(FOLDER)


def find_steps(layout: Layout) -> dict[int, StepSource]:
    """The steps by the version that each leads to, in order."""
    steps: dict[int, StepSource] = {}
    for step in sorted([*_in_files(layout), *_given(layout)], key=lambda step: step.version):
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
        steps[step.version] = step
    for version in steps:
        if LEGACY < version < layout.version and version + 1 not in steps:
            raise InvalidLayoutError(
                f"the steps have a gap: none takes version {version} to {version + 1}. "
                f"Add {FOLDER}/{version + 1:04}_name.sql, which may be empty; "
                "`layout plan` drafts it."
            )
    return steps


def existing_step(layout: Layout, version: int) -> Script | None:
    return next((s.script for s in _in_files(layout) if s.version == version), None)


def _in_files(layout: Layout) -> list[StepSource]:
    folder = folder_of(layout)
    if not (folder and folder.is_dir()):
        return []
    steps = []
    for file in files.listing(folder):
        is_sql = file.name.lower().endswith(".sql")
        named = _FILE_NAME.fullmatch(file.name)
        if named and not (named[1] and int(named[1]) == 0):
            script = Script(str(file), files.read_text(file))
            script = forward(script, layout.engine) if is_sql else script
            steps.append(StepSource(int(named[1] or LEGACY), script, is_sql))
        elif named or is_sql:
            raise InvalidLayoutError(
                f"{file}: a step's name starts with the version that it leads to: 0002_name.sql"
            )
    return steps


def _given(layout: Layout) -> list[StepSource]:
    steps = []
    for key, step in (layout.upgrades or {}).items():
        version, source = LEGACY if key == "legacy" else key, f"upgrades[{key!r}]"
        if isinstance(step, str):
            steps.append(StepSource(version, Script(source, step), is_sql=True))
        else:
            steps.append(StepSource(version, Script(source, ""), is_sql=False, given=step))
    return steps
