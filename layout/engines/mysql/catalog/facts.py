"""What decides how an object behaves, and is not in its text. Each fact is a name and a string."""

from collections.abc import Mapping

from layout.model.catalog import Object

Facts = tuple[tuple[str, str], ...]

# A trigger, routine or event keeps these from the session and the database in which it was made.
SQL_MODE, COLLATION, TIME_ZONE = SETTINGS = "sql_mode", "database collation", "time_zone"
INHERITED = "default "  # before a setting that the statements left open: what the default was

START = "start"  # of an event in a store: whether STARTS is FILLED_IN, PAST or LATER
FILLED_IN, PAST, LATER = "filled in", "past", "later"  # than the event's last change
REPLICATED = "replicated"  # an event that came from another server, and so is disabled here

NO_DEFAULT = "no default "  # before the name of a nullable TEXT or BLOB column
ROW_ID = "my_row_id"  # the statements themselves declare the key that MySQL would generate
UNDER = "under "  # before an earlier default collation: the text that the statements then give
SPARE = "spare "  # before the key of an index that the store has kept for a foreign key


def frozen(facts: Mapping[str, str]) -> Facts:
    return tuple(sorted(facts.items()))


def of(item: Object) -> dict[str, str]:
    return dict(item.facts)


def added(item: Object, facts: Mapping[str, str]) -> Object:
    return item._replace(facts=frozen({**of(item), **facts}))


def as_shown(item: Object) -> Object:
    """Without a rendering's notes of the defaults, which no store has."""
    return without(item, *(INHERITED + name for name in SETTINGS)) if item.facts else item


def without(item: Object, *names: str) -> Object:
    return item._replace(facts=tuple(fact for fact in item.facts if fact[0] not in names))
