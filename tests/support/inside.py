"""What the tests of public behaviour cannot arrange from outside: a moment, a clock or a count."""

from layout.change import rehearsal
from layout.change.observer import Observers
from layout.engines.base import Options
from layout.store import connect


def forbid_reading_statements(monkeypatch):
    monkeypatch.delattr("layout.sql.reader.read")


def set_clock(monkeypatch, clock):
    """The one by which `recheck` counts."""
    monkeypatch.setattr("layout.store.fence.monotonic", clock)


def under_the_write_lock(url, layout, work):
    with connect(url, layout, Options()) as db:
        db.exclusively(work)


def before_the_next_rehearsal(monkeypatch, work):
    area = rehearsal.Store

    def delayed(session):
        monkeypatch.setattr(rehearsal, "Store", area)
        work()
        return area(session)

    monkeypatch.setattr(rehearsal, "Store", delayed)


def before_each_statement(monkeypatch, work):
    """Of a step, whether or not it is in a transaction."""
    for name in "before", "foresee":
        monkeypatch.setattr(Observers, name, _after(work, getattr(Observers, name)))


def _after(work, method):
    def delayed(*arguments):
        work()
        return method(*arguments)

    return delayed
