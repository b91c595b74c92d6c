"""The names that `allow_loss` gives, and the refusal of whatever they do not cover."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Iterator

from layout.change.steps.directives import allowing
from layout.engines.steps.edits import Edits
from layout.model.change.loss import Loss
from layout.model.errors import LossError, UpgradeError

_FAILED = "the result did not pass verification"


class Consent:
    """A step gives it in its own text, and a repair by flags."""

    def __init__(
        self,
        edits: Edits,
        names: Iterable[str],
        *,
        by_flags: bool = False,
        is_advised: bool = False,
    ) -> None:
        """If the layout `is_advised`, whoever reads a refusal has not written the step."""
        self._is_advised = is_advised
        self._edits, self._by_flags = edits, by_flags
        self._keys: set[str] = set()
        self._given: set[str] = set()
        self.add(names)

    def add(self, names: Iterable[str]) -> None:
        """Each means what it meant when it was first given, whatever is dropped later."""
        for name in names:
            if name not in self._given:
                self._given.add(name)
                self._keys.update(self._edits.keys_for(name))

    def covers(self, table: str, part: str = "") -> bool:
        """A table's name stands for all of its parts."""
        return not self._keys.isdisjoint({self._edits.key(table), self._edits.key(table, part)})

    def refuse(self, losses: Iterable[Loss]) -> None:
        if lines := [line for loss in dict.fromkeys(losses) for line in self.lines(loss)]:
            raise LossError(_listed(lines))

    def lines(self, loss: Loss) -> Iterator[str]:
        if self._by_flags:
            way = f"repeat with --allow-loss {shlex.quote(loss.name)}"
        else:
            way = f'allow it: step.allow_loss("{loss.name}"), or `{allowing(loss.name)}` in SQL.'
        if self._by_flags or not self._is_advised:
            yield f"{loss.text}. If that is meant, {way}"
        elif loss.part and loss.rows:
            yield f"{loss.text}. If you added that column, switch off whatever sets it meanwhile."
        else:
            yield f"{loss.text}."
        yield from (f"  {row}" for row in loss.rows)


def refuse(problems: Iterable[str]) -> None:
    """For what no consent can excuse."""
    if lines := list(problems):
        raise UpgradeError(_listed(lines))


def _listed(lines: Iterable[str]) -> str:
    return "\n".join([_FAILED, "", *(f"  {line}" for line in lines)])
