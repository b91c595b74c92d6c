"""The keys of layout.toml, and what each may hold."""

import json
import re
from collections.abc import Callable, Mapping
from os import PathLike
from typing import Any

from layout.model.errors import InvalidLayoutError
from layout.model.ownership import ADDITIONS
from layout.model.text import printable, suggestion

FILE_NAME = "layout.toml"
ENGINES = ("sqlite", "postgres", "mysql")
EXTRAS = frozenset({"extra-table", "extra-view", "extra-index", "extra-column"})
TOLERANCES = EXTRAS | {"extra-partition", "column-order", "type-name", "constraint-name"}
_CHOICES = {"tolerate": TOLERANCES | {ADDITIONS}, "also_compare": {"grants", "owners"}}

_MOST_PARTS = 100
_PART = r"""\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""


def _is_text(value: object) -> bool:
    if not isinstance(value, str) or not value or "\0" in value:
        return False
    return value.isascii() or value.encode("utf-8", "replace").decode() == value  # no surrogates


def _is_sentence(value: object) -> bool:
    return isinstance(value, str) and " " in value


def _is_prefix(value: object) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(r"[a-z][a-z0-9_]*_", value))


def _is_path(value: object) -> bool:
    if isinstance(value, str):
        return len(value) < 2**15 and "\0" not in value  # no system takes another
    return isinstance(value, PathLike) or hasattr(value, "iterdir")


def _is_version(value: object) -> bool:
    return type(value) is int and 1 <= value < 2**63


def _list_of(accepts: Callable[[object], bool], least: int = 0) -> Callable[[object], bool]:
    return lambda value: (
        isinstance(value, list | tuple | set | frozenset)
        and len(value) >= least
        and all(map(accepts, value))
    )


def _is_retired(value: object) -> bool:
    return isinstance(value, Mapping) and all(map(_is_text, [*value, *value.values()]))


def _is_steps(value: object) -> bool:
    return isinstance(value, Mapping) and all(
        (key == "legacy" or _is_version(key)) and (callable(step) or isinstance(step, str))
        for key, step in value.items()
    )


_KEYS: dict[str, tuple[Callable[[object], bool], str]] = {
    "name": (_is_text, 'text, such as "threads"'),
    "version": (_is_version, "a whole number from 1 up"),
    "record_format": (_is_text, 'text, such as "json/1"'),
    "engine": (_is_text, 'text, such as "sqlite"'),
    "engines": (_list_of(_is_text, least=1), 'a list of engines, such as ["sqlite", "mysql"]'),
    "prefix": (_is_prefix, 'a plain name in lower case that ends in _, such as "jobq_"'),
    "schema": (_is_text, 'the name of a schema, such as "billing"'),
    "files": (_list_of(_is_path, least=1), 'a list of one or more files, such as ["a.sql"]'),
    "owns": (_list_of(_is_text, least=1), 'a list of one or more patterns, such as ["app_*"]'),
    "ignore": (_list_of(_is_text), 'a list of patterns, such as ["cache_*"]'),
    "tolerate": (_list_of(_is_text), 'a list of kinds, such as ["extra-index"]'),
    "also_compare": (_list_of(_is_text), 'a list of kinds, such as ["grants"]'),
    "compatible_from": (_is_version, "a whole number from 1 up"),
    "snapshots": (_is_path, "the path of a folder"),
    "version_query": (_is_text, 'a query, such as "PRAGMA user_version"'),
    "retired": (_is_retired, 'a table of "name" = "the way out"'),
    "advice": (_is_text, 'text, such as "See the manual of jobq."'),
    "upgrades": (_is_steps, "a mapping from versions to SQL or functions, given in Python"),
}


def read_toml(text: str, source: str) -> dict[str, Any]:
    import tomllib

    # tomllib takes quadratic time and memory over the parts of one key.
    if text.count(".") >= _MOST_PARTS and re.search(rf"(?:{_PART}){{{_MOST_PARTS}}}", text):
        raise InvalidLayoutError(f"{source}: a key has more than {_MOST_PARTS} parts")
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        number = re.search(r"at line (\d+), column \d+\)$", str(error))
        line = ": " + printable(text.split("\n")[int(number[1]) - 1][:80]) if number else ""
        raise InvalidLayoutError(f"{source}: not valid TOML: {error!s:.200}{line}") from None
    except RecursionError:
        raise InvalidLayoutError(f"{source}: its brackets are nested too deeply") from None
    except ValueError:
        raise InvalidLayoutError(f"{source}: a number has too many digits") from None


def lines(keys: Mapping[str, object]) -> list[str]:
    """The keys that have a value, as TOML."""
    # JSON's strings, numbers and lists are TOML too, but for an unescaped DEL.
    return [
        f"{key} = {json.dumps(value, ensure_ascii=False)}".replace("\x7f", "\\u007f")
        for key, value in keys.items()
        if value
    ]


def parse(text: str, source: str) -> dict[str, Any]:
    keys = read_toml(text, source)
    if isinstance(retired := keys.get("retired"), dict):
        keys["retired"] = _join_dotted(retired, source)
    validate(keys, source)
    if "engine" in keys and "engines" in keys:
        raise InvalidLayoutError(f"{source}: give `engine` or `engines`, and not both")
    return keys


def _join_dotted(retired: dict[str, Any], source: str) -> dict[str, Any]:
    """TOML reads an unquoted table.column as a table inside a table."""
    joined: dict[str, Any] = {}
    for name, value in retired.items():
        if isinstance(value, dict):
            joined |= {f"{name}.{column}": way_out for column, way_out in value.items()}
        elif name == "version_query" or (name in _KEYS and not _is_sentence(value)):
            raise InvalidLayoutError(f"{source}: move `{name}` above the [retired] line")
        else:
            joined[name] = value
    return joined


def validate(keys: Mapping[str, Any], source: str) -> None:
    def invalid(problem: str) -> InvalidLayoutError:
        return InvalidLayoutError(f"{source}: {problem}")

    for key, value in keys.items():
        if key not in _KEYS:
            raise invalid(f'unknown key "{key:.80}". {suggestion(key[:80], _KEYS)}')
        accepts, expectation = _KEYS[key]
        if value is not None and not accepts(value):
            raise invalid(f"`{key}` must be {expectation}, not {_shown(value)}")
    for engine in keys.get("engine"), *(keys.get("engines") or ()):
        if engine and engine not in ENGINES:
            raise invalid(f'unknown engine "{engine:.80}". {suggestion(engine[:80], ENGINES)}')
    for key, choices in _CHOICES.items():
        for kind in keys.get(key) or ():
            if kind not in choices:
                raise invalid(f'`{key}` has no kind "{kind:.80}". {suggestion(kind[:80], choices)}')


def _shown(value: object) -> str:
    try:
        return f"{value!r:.80}"
    except (ValueError, RecursionError):  # Python prints neither a huge number nor a deep list
        return "a value of that size"
