"""Whatever a step does, and whatever befalls it, nothing is lost unnamed and nothing runs twice.

The oracle is a twin of the store, on which the driver alone runs each statement once.
"""

import os
import random
import re
import signal
import sys
from contextlib import closing, suppress
from decimal import Decimal, InvalidOperation

import pytest

from layout import Layout, UpgradeError, check_layout, ensure_layout, repair_layout, upgrade_layout
from tests.contract.stories import OBSTACLE, Story

SEEDS = range(int(os.environ.get("LAYOUT_EXAMPLES", "24")))
EDIT = "INSERT INTO ledger VALUES (99)"


def cells(site):
    """Each value, by its table and column and then by its row's id."""
    found = {}
    with closing(site.connect()) as connection:
        cursor = connection.cursor()
        for table in site.tables() - {"_layout_header", "ledger", "gate"}:
            cursor.execute(f"SELECT * FROM {table}")
            rows = cursor.fetchall()
            names = [column[0] for column in cursor.description]
            for index, name in enumerate(names):
                found[table, name] = {row[names.index("id")]: row[index] for row in rows}
    return found


def is_same(old, new):
    """A number may have become its own digits, in a wider type or as text."""
    if isinstance(old, str) or old is None or new is None:
        return old == new
    with suppress(InvalidOperation):
        return Decimal(str(old)) == Decimal(str(new))
    return False


def lost(story, before, now):
    """The tables that lack a row, and the columns of which no place has all the values."""
    names = set()
    for (table, column), values in before.items():
        found = [now[place] for place in story.places[table, column] if place in now]
        rows = [now[name, "id"] for name, _ in story.places[table, "id"] if (name, "id") in now]
        if values and not any(values.keys() <= each.keys() for each in rows):
            names.add(table)
        is_kept = any(all(is_same(v, each.get(k, v)) for k, v in values.items()) for each in found)
        if not is_kept and (found or any(v is not None for v in values.values())):
            names.add(f"{table}.{column}")
    return {name for name in names if name in ("one", "two", "six") or name[:3] not in names}


def unnamed(losses, named):
    return {name for name in losses if name not in named and name.partition(".")[0] not in named}


class Trial:
    def __init__(self, site, twin, seed):
        self.site, self.twin, self.rng = site, twin, (rng := random.Random(seed))
        self.story = story = Story(rng, site.engine)
        self.is_online, self.in_python = rng.random() < 0.6, rng.random() < 0.25
        self.first = Layout(";\n".join(story.schema), tolerate=["column-order"])
        for each in site, twin:
            ensure_layout(each.url, self.first)
            each.run(*story.rows)
        is_ordinary = site.is_server and rng.random() < 0.4
        self.url = site.limited(may_write=True) if is_ordinary else site.url
        self.before, self.losses = cells(site), set()
        for move in story.moves:
            twin.run(*move)
            self.losses |= lost(story, self.before, cells(twin))
        self.named = {name for name in sorted(self.losses) if rng.random() < 0.7}
        self.statements = [statement for move in story.moves for statement in move]

    def layout(self):
        def function(step):
            step.allow_loss(*self.named)
            for statement in self.statements:
                step.execute(statement)

        lines = [f"-- allow_loss: {name}" for name in self.named]
        if self.is_online:
            function.transaction = "none"
            lines.append("-- transaction: none")
        step = function if self.in_python else "\n".join([*lines, ";\n".join(self.statements)])
        ddl = (each for each in self.statements if each.startswith(("CREATE", "ALTER", "DROP")))
        return Layout(";\n".join([*self.story.schema, *ddl]), version=2, upgrades={2: step})

    def upgrade(self, **options):
        """The refusal, if there is one. Either way, only what is named has been lost."""
        refusal = None
        try:
            upgrade_layout(self.url, self.layout(), scratch=self.site.scratch, **options)
        except UpgradeError as error:
            refusal = str(error)
        self.require_nothing_lost()
        return refusal

    def require_nothing_lost(self):
        assert not unnamed(lost(self.story, self.before, cells(self.site)), self.named)
        ledger = self.site.rows("ledger")
        assert len(ledger) == len(set(ledger))

    def kill(self):
        """Some way into the step, between two calls to the driver."""
        calls = iter(range(int(self.rng.expovariate(1 / 12) * len(self.statements))))

        def count(frame, event, _):
            is_sent = event == "return" and frame.f_code.co_name in ("run", "execute")
            if is_sent and "drivers" in frame.f_code.co_filename and next(calls, None) is None:
                os.kill(os.getpid(), signal.SIGKILL)

        if not (child := os.fork()):
            try:
                self.upgrade(progress=lambda _: sys.setprofile(count))
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        self.require_nothing_lost()

    def fail(self):
        self.statements.insert(self.rng.randint(0, len(self.statements)), OBSTACLE)
        assert self.upgrade()
        self.site.run("DELETE FROM gate")

    def edit(self):
        """Above what has committed, a new statement must not be passed over."""
        self.fail()
        self.statements.insert(0, EDIT)
        if "no longer begins" in (self.upgrade() or ""):
            self.statements.append(self.statements.pop(0))
        self.twin.run(EDIT)

    def go_on(self):
        """Do as each refusal says. Returns whether that is enough."""
        while refusal := self.upgrade(timeout=60):
            if self.in_python and "give it `repeatable = True`" in refusal.replace("Then g", "g"):
                return False
            asked = set(re.findall(r"-- allow_loss: ([\w.]+)", refusal))
            assert asked - self.named, refusal
            assert unnamed(self.losses, self.named), f"nothing would be lost: {refusal}"
            self.named |= asked | self.losses
        assert cells(self.site) == cells(self.twin)
        assert self.site.rows("ledger") == self.twin.rows("ledger")
        assert check_layout(self.url, self.layout()).verdict == "compatible"
        return True

    def go_back(self):
        """It may lose what the step has made, and what the step has named."""
        made = self.story.new_names
        tables = ("one", "two", "six", *(f"new{n}" for n in range(5)))
        named = [*self.named, *made, *(f"{t}.{name}" for t in tables for name in made)]
        named += [f"{table}_new" for table in tables]
        options = {"scratch": self.site.scratch, "timeout": 60, "create_missing": True}
        repair_layout(self.url, self.first, version=1, allow_loss=named, **options)
        assert check_layout(self.url, self.first).verdict == "compatible"
        now = cells(self.site)
        assert now.keys() == self.before.keys()
        assert not unnamed(lost(self.story, self.before, now), self.named)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("seed", SEEDS)
def test_any_step_keeps_what_it_does_not_name_and_runs_once(new_site, seed):
    trial = Trial(new_site(), new_site(), seed)
    print(*trial.story.schema, *trial.story.rows, *trial.statements, trial.named, sep="\n")
    [trial.upgrade, trial.fail, trial.kill, trial.edit][seed % 4]()
    is_unfinished = check_layout(trial.site.url, trial.first).reason == "unfinished"
    if (is_unfinished and trial.rng.random() < 0.5) or not trial.go_on():
        trial.go_back()
