"""What a step says of itself, in comment lines and in a Python step's attributes."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date
from difflib import get_close_matches
from typing import NamedTuple

from layout.engines.ddl import Risk
from layout.model.errors import InvalidLayoutError
from layout.source.steps import StepSource
from layout.sql import reader
from layout.sql.dialects import Dialect, possible_dialects

_CHOICES = {"transaction": ("none",), "verify": ("values", "rows")}
_NAMES = ("allow_loss", "hazard", "refuse", "removable_after", *_CHOICES)
_COMMENT = re.compile(r"[ \t]*(?:--|#)[ \t]*([A-Za-z_]+(?:[- ][A-Za-z]+)?)[ \t]*[:=](.*)")
_WITHOUT_COLON = re.compile(r"(?i)[ \t]*(?:--|#)[ \t]*(allow[-_]loss)[ \t]+[^ \t:=]+[ \t\r]*$")
_REMOVABLE = re.compile(r"(?i)[ \t]*(?:--|#)?[ \t]*removable_after\b(.*)")
_LISTED = re.compile(r'(?:"[^"]*"|`[^`]*`|[^,])+')
_DATE = re.compile(r"([0-9]{4})\D{1,2}([0-9]{1,2})\D{1,2}([0-9]{1,2})")
_MAY_HAVE_ONE = re.compile(r"(?im)^[ \t]*(?:(?:--|#).*(?:[:=]|loss)|.*removable_after)")


class Directives(NamedTuple):
    losses: Sequence[str] = ()  # as they are written
    proves_overwrites: bool = True  # verify: values
    is_online: bool = False  # transaction: none
    is_repeatable: bool = False
    refusals: Sequence[str] = ()
    hazards: Sequence[str] = ()


def directives_of(
    step: StepSource, dialect: Dialect, attributes: Mapping[str, object]
) -> Directives:
    said: dict[str, list[str]] = {name: [] for name in _NAMES}
    for name, value in _comments(step, dialect):
        said[name].append(value.strip())
    chosen = {name: _choice(step, name, said[name], attributes.get(name)) for name in _CHOICES}
    hazards = attributes.get("hazards") or ()
    if not isinstance(hazards, list | tuple | set | frozenset):
        hazards = [hazards]
    said["hazard"] += map(str, hazards)
    if step.renaming:
        said = {name: list(map(step.renaming.names, values)) for name, values in said.items()}
    return Directives(
        losses=[
            name.strip(" \t;") for names in said["allow_loss"] for name in _LISTED.findall(names)
        ],
        proves_overwrites=chosen["verify"] != "rows",
        is_online=chosen["transaction"] == "none",
        is_repeatable=attributes.get("repeatable") is True,
        refusals=said["refuse"] if step.is_sql else (),
        hazards=said["hazard"],
    )


def allowing(name: str) -> str:
    """The line that declares a loss in a SQL step."""
    return f'-- allow_loss: "{name}"' if "," in name else f"-- allow_loss: {name}"


def removable_after(step: StepSource, engine: str | None) -> date | None:
    if step.given is not None:
        written = getattr(step.given, "removable_after", None)
    else:
        matches = map(_REMOVABLE.match, _lines(step, possible_dialects(engine)))
        written = next((found[1] for found in matches if found), None)
    if written is None:
        return None
    try:
        return date(*map(int, _DATE.findall(str(written))[0]))
    except (IndexError, ValueError):
        raise _invalid(step, "removable_after must be a date, such as 2030-01-31") from None


def _comments(step: StepSource, dialect: Dialect) -> Iterator[tuple[str, str]]:
    """Each directive's name and value. Any other line is a comment that happens to look alike."""
    for line in _lines(step, [dialect]):
        if found := _WITHOUT_COLON.match(line):
            raise _invalid(step, f"`{line.strip():.60}` lacks a colon: write `allow_loss: NAME`")
        if not (found := _COMMENT.match(line)):
            continue
        word, value = found[1].lower(), found[2]
        if word in _NAMES:
            yield word, value
        elif name := _meant(word, value):
            raise _invalid(step, f"`{found[1]}` is no directive. Did you mean `{name}`?")


def _meant(word: str, value: str) -> str | None:
    """The directive that a word misspells, if what follows it would fit that one."""
    names = get_close_matches(re.sub("[- ]", "_", word), _NAMES, n=1, cutoff=0.8)
    first = (_word(value).split() or [""])[0]
    match names:
        case [name] if name in _CHOICES:
            return name if first in _CHOICES[name] else None
        case ["hazard"]:
            return "hazard" if first in tuple(Risk) else None
        case ["refuse"]:
            return "refuse" if word.startswith("ref") else None
        case [name]:
            return name
    return None


def _choice(step: StepSource, name: str, comments: list[str], attribute: object) -> str | None:
    choices, words = _CHOICES[name], [_word(each) for each in comments]
    allowed = " or ".join(f'"{choice}"' for choice in choices)
    for word in words:
        is_near = get_close_matches(word.split(" ")[0], choices, cutoff=0.7)
        if word not in choices and (is_near or word in ("none", "off", "false", "no")):
            raise _invalid(step, f'`{name}` must be {allowed} alone, not "{word:.40}"')
    if isinstance(attribute, str | bool):  # anything else is the step's own, such as a module
        words.append(_word(str(attribute)))
        if words[-1] not in choices:
            raise _invalid(step, f"`{name}` must be {allowed} alone, not {attribute!r:.40}")
    found = {word for word in words if word in choices}
    if len(found) > 1:
        raise _invalid(step, f"`{name}` must be {allowed}, and not both")
    return next(iter(found), None)


def _word(value: str) -> str:
    return value.strip(" \t\r\n\"';").lower()


def _lines(step: StepSource, dialects: list[Dialect]) -> list[str]:
    """Those that may hold a directive, and are no text to any dialect that can read the step."""
    if not _MAY_HAVE_ONE.search(step.script.text):
        return []
    if not step.is_sql:
        return _python_lines(step.script.text)
    readings = []
    for dialect in dialects:
        with suppress(InvalidLayoutError):  # running the step reports that
            readings.append(dict.fromkeys(reader.comment_lines(step.script, dialect)))
    return [line for first in readings[:1] for line in first if all(line in r for r in readings)]


def _python_lines(text: str) -> list[str]:
    """The lines that do not begin inside a string."""
    import tokenize

    lines: dict[str, None] = {}
    with suppress(tokenize.TokenError, SyntaxError):  # loading the step reports that
        for token in tokenize.generate_tokens(io.StringIO(text).readline):
            is_first = not token.line[: token.start[1]].strip()
            if token.type in (tokenize.COMMENT, tokenize.NAME) and is_first:
                lines[token.line] = None
    return list(lines)


def _invalid(step: StepSource, problem: str) -> InvalidLayoutError:
    return InvalidLayoutError(f"{step.script.source}: {problem}")
