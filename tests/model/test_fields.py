"""Errors and differences carry their facts as fields, so that nothing has to read their words."""

import pickle

import pytest

from layout import IncompatibleStoreError, InvalidLayoutError, Report, UpgradeError, Verdict
from layout.model.catalog import Column, Object
from layout.model.compare import compare


def table(*names):
    columns = tuple(Column(name, name, "TEXT", "TEXT", "TEXT") for name in names)
    return [Object("table", "t", "t", columns=columns)]


def test_a_column_named_order_is_told_from_the_order_of_columns():
    found = compare(table("a", "b"), table("b", "a", "order"))
    assert [(each.detail, each.column) for each in found] == [
        ("column order", "order"),
        ("column order", None),
    ]


def test_a_difference_shows_only_its_documented_fields():
    (found,) = compare(table("a"), table("a", "b"))
    assert repr(found) == (
        "Difference(kind='extra', type='table', name='t', detail='column b', expected=None, "
        "actual='TEXT', tolerated=False, location=None, table=None)"
    )


def test_an_error_keeps_its_location_and_problem_on_its_way_from_a_worker():
    error = pickle.loads(pickle.dumps(InvalidLayoutError.at("a: b.sql:3", "no: never")))
    assert str(error) == "a: b.sql:3: no: never"
    assert (error.location, error.problem) == ("a: b.sql:3", "no: never")


def test_an_error_keeps_its_label_when_it_is_repeated_and_on_its_way_from_a_worker():
    first = InvalidLayoutError.about("a: b.db", "no: never")
    error = pickle.loads(pickle.dumps(UpgradeError.repeating(first, ". Stop.")))
    assert str(error) == "a: b.db: no: never. Stop."
    assert (error.label, error.unlabelled) == ("a: b.db", "no: never. Stop.")


def test_a_refusal_has_the_label_and_the_words_of_its_report():
    report = Report(Verdict.INCOMPATIBLE, store="a\n.db", summary="newer")
    with pytest.raises(IncompatibleStoreError) as refusal:
        report.require_compatible()
    assert str(refusal.value) == str(report) == "a\\n.db: incompatible: newer"
    assert (refusal.value.label, refusal.value.unlabelled) == ("a\\n.db", "incompatible: newer")
