"""A draft as the file that a person reads and edits."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from layout.change.steps.directives import allowing
from layout.engines.ddl import Change, Ddl, Doubt, Hazard
from layout.model.header import digest
from layout.model.text import printable

_HOW_TO_CONFIRM = "Remove each `refuse` line once the step does what you mean."
_HOW_TO_ACCEPT = "To accept a hazard, remove the word before it."
_RENAME = "Drafted with --rename "
_SIGNATURE = "`layout plan --amend` replaces this file unless you edit it. Its digest: "
# Confirming a point and accepting a hazard are no edits.
_NOT_AN_EDIT = re.compile(
    r"\s*(step\.refuse\(.confirm: .*|(--|#) *(refuse: confirm:|(unaccepted )?hazard:|Accepted:"
    rf"|{re.escape(_HOW_TO_CONFIRM)}|{re.escape(_HOW_TO_ACCEPT)}|{re.escape(_SIGNATURE)}).*)?"
)


class Contents(NamedTuple):
    title: str
    renames: Sequence[str]
    changes: Sequence[Change]
    doubts: Sequence[Doubt]
    hazards: Mapping[int, Sequence[Hazard]]  # by the number of the change
    left_out: Sequence[str] = ()  # in words
    from_version: int | None = None  # if the step skips numbers

    @property
    def losses(self) -> list[str]:
        return list(dict.fromkeys(d.name for d in self.doubts if d.name and d.is_loss))

    @property
    def is_online(self) -> bool:
        return any(change.is_online for change in self.changes)

    @property
    def groups(self) -> list[list[int]]:
        """The numbers of the changes. Those in one list need a transaction that the step lacks."""
        groups: list[list[int]] = []
        for number, change in enumerate(self.changes):
            is_inside = number and not (change.is_online or self.changes[number - 1].is_online)
            if self.is_online and (is_inside or change.joins_previous):
                groups[-1].append(number)
            else:
                groups.append([number])
        return groups

    @property
    def is_sql(self) -> bool:
        """A comment cannot hold every name."""
        is_odd = any(
            re.search(r"""[,"'`]|^\s|\s$""", n) or not n.isprintable() for n in self.losses
        )
        return not (is_odd or any(change.rebuilds for change in self.changes))


def written(contents: Contents, ddl: Ddl, *, accept: bool) -> str:
    mark = "--" if contents.is_sql else "#"

    def comments(*lines: str) -> list[str]:
        return [f"{mark} {printable(line)}" for line in lines]

    renames = comments(*(_RENAME + each for each in contents.renames))
    renames += comments(*(f"Left out: {each}" for each in contents.left_out))
    if accept:
        points = comments(*(f"Accepted: {_point(doubt)}" for doubt in contents.doubts))
    else:
        points = comments(_HOW_TO_CONFIRM) if contents.doubts else []
        for doubt in contents.doubts:
            why = printable(f"confirm: {_point(doubt)}")
            points.append(f"-- refuse: {why}" if contents.is_sql else f"step.refuse({why!r})")
        if contents.hazards:
            renames += comments(_HOW_TO_ACCEPT)
    label = "hazard" if accept else "unaccepted hazard"
    labels = {
        number: comments(*(f"{label}: {each.kind} {each.name}" for each in found))
        for number, found in contents.hazards.items()
    }
    form = _sql if contents.is_sql else _python
    text = form(contents, ddl, renames, points, labels)
    gap = "\n\n" if contents.is_sql else "\n\n\n"
    return f"{text}{gap}{mark} {_SIGNATURE}{_digest(text)}\n"


def _point(doubt: Doubt) -> str:
    if doubt.rename is None:
        return doubt.text
    flag = f"--rename {shlex.quote('='.join(doubt.rename))}"
    return f"{doubt.text}. If it is renamed, draft again with {flag}"


def _sql(
    contents: Contents, ddl: Ddl, notes: list[str], points: list[str], labels: dict[int, list[str]]
) -> str:
    online = ["-- transaction: none"] if contents.is_online else []
    start = [f"-- from: {contents.from_version}"] if contents.from_version else []
    paragraphs = [
        [f"-- {contents.title}", *notes, *start, *online],
        [*points, *map(allowing, contents.losses)],
    ]
    for group in contents.groups:
        own = [[*labels.get(n, ()), ddl.terminated(contents.changes[n].sql)] for n in group]
        paragraphs += [["BEGIN;"], *own, ["COMMIT;"]] if len(group) > 1 else own
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)


def _python(
    contents: Contents, ddl: Ddl, notes: list[str], points: list[str], labels: dict[int, list[str]]
) -> str:
    settings = [f"from_version = {contents.from_version}"] if contents.from_version else []
    if contents.is_online:
        settings.append('transaction = "none"')
    lines = [*points, *(f"step.allow_loss({_literal(name)})" for name in contents.losses)]
    if lines:
        lines.append("")
    for group in contents.groups:
        own = [line for n in group for line in (*labels.get(n, ()), _call(contents.changes[n]))]
        if len(group) > 1:
            own = ["with step.transaction():", *(f"    {line}" for line in own)]
        lines += own
    head = [f'"""{contents.title}"""', "", *notes, *settings]
    head += ["", ""] if notes or settings else [""]
    return "\n".join([*head, "def upgrade(step):", *(line and f"    {line}" for line in lines)])


def _call(change: Change) -> str:
    columns = f", columns={dict(change.columns)!r}" if change.columns else ""
    return f"step.{'rebuild' if change.rebuilds else 'execute'}({_literal(change.sql)}{columns})"


def _literal(sql: str) -> str:
    """Keep a statement's lines readable, where Python would read them back unchanged."""
    plain = sql.replace("\n", "").replace("\t", "").isprintable() and "\\" not in sql
    if "\n" in sql and plain and '"""' not in sql and not sql.endswith('"'):
        return f'"""{sql}"""'
    return f'"{sql}"' if plain and not {'"', "\n"} & set(sql) else repr(sql)


def _digest(text: str) -> str:
    lines = (line for line in re.split(r"\r?\n", text) if not _NOT_AN_EDIT.fullmatch(line))
    return digest([ascii(line).encode() for line in lines])[:16]


def is_as_drafted(text: str) -> bool:
    return f"{_SIGNATURE}{_digest(text)}" in text


def renames_in(text: str) -> list[str]:
    return re.findall(rf"(?m)^(?:--|#) {_RENAME}(.*?)\r?$", text)
