"""What holds for every generated schema. Set LAYOUT_EXAMPLES to try more of them."""

import os
import sqlite3
from collections import Counter
from contextlib import suppress

from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from layout import Layout, check_layout, ensure_layout
from tests.engines.sqlite.catalog.harness import built, differences, full_differences
from tests.engines.sqlite.catalog.oracle import observations
from tests.engines.sqlite.catalog.schemas import schemas
from tests.engines.sqlite.catalog.spelling import edited, spaced, spell, words
from tests.engines.sqlite.catalog.variation import varied

TOLERATE = "column-order type-name constraint-name extra-column extra-index extra-view".split()


def for_every_schema(test):
    return settings(
        max_examples=int(os.environ.get("LAYOUT_EXAMPLES", "40")),
        derandomize=True,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )(given(schemas(), st.randoms(use_true_random=True))(test))


def mutants(original, random, tries):
    """Edited scripts that SQLite accepts."""
    for _ in range(tries):
        script = " ".join(edited(original, random))
        try:
            with built(script):
                pass
        except sqlite3.Error:
            continue
        yield script


def names(script):
    with built(script) as connection:
        return set(connection.execute("SELECT type, lower(name) FROM sqlite_master"))


@for_every_schema
def test_a_respelling_is_never_a_difference(schema, random):
    layout, store = spell(schema, random), spell(schema, random)
    assert observations(layout) == observations(store), (layout, store)
    assert differences(layout, store) == [], (layout, store)


@for_every_schema
def test_a_mutation_that_sqlite_can_tell_apart_always_is(schema, random):
    original = words(schema, random)
    layout = " ".join(original)
    seen = observations(layout)
    for store in mutants(original, random, 60):
        assert differences(layout, store) or observations(store) == seen, (layout, store)


@for_every_schema
def test_no_comment_quote_or_group_hides_a_change(schema, random):
    layout = " ".join(words(schema, random))
    seen = observations(layout)
    for store in (varied(layout, random, random.randint(1, 4)) for _ in range(20)):
        with suppress(sqlite3.Error):  # it refuses the script
            assert differences(layout, store) or observations(store) == seen, (layout, store)


@for_every_schema
def test_swapping_the_sides_swaps_missing_and_extra(schema, random):
    opposite = {"missing": "extra", "extra": "missing", "changed": "changed"}
    layout = spell(schema, random)
    for store in mutants(words(schema, random), random, 15):
        forth = [(opposite[d.kind], d.type, d.name.lower()) for d in differences(layout, store)]
        back = [(d.kind, d.type, d.name.lower()) for d in differences(store, layout)]
        assert Counter(forth) == Counter(back), (layout, store)


@for_every_schema
def test_skipping_equal_text_agrees_with_parsing_everything(schema, random):
    original = words(schema, random)
    for store in mutants(original, random, 15):
        # Untouched objects have equal text in the first, and equal squeezed text in the second.
        for layout in " ".join(original), "/* c */\n".join(original), spaced(original, random):
            quick = differences(layout, store, tolerate=TOLERATE)
            full = full_differences(layout, store, TOLERATE)
            assert bool(quick) == bool(full), (layout, store)
            if names(layout) == names(store):  # or else the full one blames dependents too
                assert [d._replace(location=None) for d in quick] == list(full), (layout, store)


@for_every_schema
def test_the_headers_digests_agree_with_parsing_everything(schema, random):
    original = words(schema, random)
    script = " ".join(original)
    with built("") as first:
        ensure_layout(first, Layout(script))
        header = "".join(line for line in first.iterdump() if "_layout_header" in line)
        for other in script, *mutants(original, random, 15):
            verdict = "corrupt" if full_differences(script, other) else "compatible"
            assert check_layout(first, Layout(other)).verdict == verdict, (script, other)
            with built(header + other) as changed:
                assert check_layout(changed, Layout(script)).verdict == verdict, (script, other)
