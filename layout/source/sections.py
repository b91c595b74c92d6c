"""Leaving out the half of a migration file that undoes the other half.

An ordinary file never imports this module: see `files.may_have_sections`. The store's engine is
not known yet and a usual open cannot afford sqlglot, so each engine's quotes are found here.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from layout.model.errors import InvalidLayoutError
from layout.source.files import Script
from layout.source.undoing import Half, half

_RULING = r"(?:[^\w\s'\"`.,?]{2,}+\s*+)*+"  # one such mark is a list's bullet
# A file follows the first of these whose markers it has. Each must match a whole comment line.
_MARKERS = {
    "dbmate": r"--\s*(?:migrate:|\+goose\s+|\+mi[gc]rate\s+|(?:migrate:|rambler)\s+(?=\w+$))"
    r"(?:up|(?P<down>down))\b(?:\s+(?:\w+:\w+|notransaction))*+(?P<more>.*)",
    "play": r"[^\w!]*!(?:ups|(?P<down>downs))\b(?P<more>.*)",
    "mybatis": r"--\s*//\s*(?P<down>@undo)\b(?P<more>.*)",
    "tern": r"-+ (?P<down>create above / drop below) -+\s*",
    "plain": rf"--++\s*+{_RULING}(?:(?:up|(?P<down>down))(?:\s+migration)?:?\s*+{_RULING}"
    r"|up\s+migration\b.*)",
    # No tool reads these, but their author may have meant one to.
    "near": r"--(?!\s*(?:[-*+>•]\s[^-*+<]*$|['\"`]))\W*+(?:(?:goose|migrate|migration)\W+)?"
    r"(?P<down>down|downgrade|undo|rollback|revert)(?:\W+(?:migrations?|script|section|sql))?"
    r"(?:\W*|(?<!undo)(?<!revert)(?<!rollback)(?:\s*[:(]| -| \w+:\w).*)",
}
_COMMENT_LINE = r"^[ \t]*+(?:--|#(?![>-]))[^\n]*"
_MOST_DOUBTS = 5  # from either end of a file, as each costs a reading of all of it
_STANDARD = r"""'[^']*+'|"[^"]*+"|"""
_NESTED = r"/\*(?:[^*/]++|\*(?!/)|/(?!\*)|" * 8 + "(?!)" + r")*+\*/" * 8  # to that depth
_QUOTES = {
    "sqlite": _STANDARD + r"`[^`]*+`|\[[^\]]*+\]?|(?P<comment>/\*.*?(?:\*/|\Z))",
    "postgres": _STANDARD + rf"\b[eE]'(?:[^'\\]++|\\.|'')*+'|(?P<comment>{_NESTED})"
    r"|\b(?i:stdin);\n.*?(?:^\\\.$|\Z)",
    "mysql": r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+"|`[^`]*+`"""
    r"|(?P<comment>/\*.*?\*/|#[^\n]*)",
}
_DOLLARS = r"(?<![\w$])(?P<tag>\$(?:[^\W0-9]\w*+)?\$)(?:.*?(?P=tag)|.*)|"
_VERBS = "DROP ALTER DELETE TRUNCATE UPDATE CREATE INSERT BEGIN DELIMITER PRAGMA".split()
# Where an END comes before any BEGIN, we are inside the body of a trigger or a routine.
_BLOCK_EDGE = re.compile(r"(?i)\b(?:BEGIN|TRANSACTION)\b|(;[\0\s]*+END\b)|\Z")


class _Marker(NamedTuple):
    start: int
    line: str
    tool: str
    is_down: bool
    in_prose: bool  # it may be part of a sentence or a list


_Wordings = Mapping[str, tuple[str, re.Match[str]]]  # by a comment line: its tool and its parts


def forward(script: Script, engine: str | None) -> Script:
    """The lines of a down section are left empty, so that every other line keeps its number."""
    if not (wordings := _worded_as_markers(script.text)):
        return script
    text, *others = {
        _without_down_sections(script, code, list(_markers(script.text, code, wordings)))
        for code in dict.fromkeys(_readings(script.text, engine))
    }
    if others:
        raise InvalidLayoutError(
            f"{script.source}: whether its down marker is in quotes depends on the engine. "
            "Set `engine` in layout.toml."
        )
    return script._replace(text=text)


def whole(text: str) -> Half:
    """What a file does, where it may be one half of a migration."""
    return half(text, _readings(text, None)[0])


def _worded_as_markers(text: str) -> _Wordings:
    """The lines that are markers, unless they stand in quotes or in a statement."""
    lines = set(map(str.strip, re.findall(_COMMENT_LINE, text, re.MULTILINE)))
    found: dict[str, tuple[str, re.Match[str]]] = {}
    for tool, pattern in _MARKERS.items():
        for marker in filter(None, map(re.compile(pattern, re.IGNORECASE).fullmatch, lines)):
            found.setdefault(marker.string, (tool, marker))
    return found


def _readings(text: str, engine: str | None) -> list[str]:
    readings = [_masked(text, each) for each in ([engine] if engine else _QUOTES)]
    return [code for code, is_sound in readings if is_sound] or [code for code, _ in readings]


def _masked(text: str, engine: str) -> tuple[str, bool]:
    """The text with quotes filled and comments blanked, and whether the engine could read it.

    A NUL, which no file has, stands at the start of each line that is only a comment.
    """
    # Outside quotes, $$ is PostgreSQL's quote unless a line makes it MySQL's delimiter.
    has_delimiter = re.search(r"(?im)^[ \t]*delimiter[ \t]+\$", text)
    pattern = (
        rf"(?ms)(?P<line>{_COMMENT_LINE})|(?P<rest>--[^\n]*)|"
        + ("" if has_delimiter else _DOLLARS)
        + _QUOTES[engine]
        + r"""|(?P<unclosed>(?:['"`]|/\*).*)"""
    )
    is_sound = True

    def mask(found: re.Match[str]) -> str:
        nonlocal is_sound
        size = len(found[0])
        is_sound &= not found["unclosed"]
        if found["line"]:
            return "\0".ljust(size)
        return " " * size if found["rest"] or found["comment"] else "'" * size

    code = re.sub(pattern, mask, text)
    # What is left of a quote or a comment that was ended too early gives a wrong reading away.
    return code, is_sound and not re.search(r"\*/|\\'|'\w", code)


def _without_down_sections(script: Script, code: str, found: list[_Marker]) -> str:
    text = script.text
    tools = {m.tool for m in found if m.tool != "near" and not (m.is_down and m.in_prose)}
    tool = next((tool for tool in _MARKERS if tool in tools), "plain")
    markers = [marker for marker in found if marker.tool == tool]
    if tool == "plain" or not any(marker.is_down for marker in markers):
        # These words are common, so only the first of each is a marker.
        up = next((marker for marker in markers if not marker.is_down), None)
        doubts = [m for m in found if m.is_down and (m.tool != "plain" or tool == "plain")]
        doubts = sorted({*doubts[:_MOST_DOUBTS], *doubts[-_MOST_DOUBTS:]})
        down = next((m for m in doubts if _undoes(script, code, up, m)), None)
        if down:
            markers = sorted(filter(None, (up, down)))
        elif tool != "play":
            return text
    pieces = [text[: markers[0].start]]
    has_preamble = _has_code(code[: markers[0].start])
    skips_preamble = tool == "play" or (tool == "plain" and "migration" in markers[0].line.lower())
    if has_preamble and skips_preamble and not markers[0].is_down:
        raise _unclear(script, markers[0], "its tool would skip the statements above this")
    for marker, end in zip(markers, [*(m.start for m in markers[1:]), len(text)], strict=True):
        section = text[marker.start : end]
        # A section of comments does no harm, and the text that digests were made of must stay.
        is_harmless = not _has_code(code[marker.start : end]) and (tool != "dbmate" or has_preamble)
        is_left_out = marker.is_down and not is_harmless
        pieces.append("\n" * section.count("\n") if is_left_out else section)
    return _as_play_reads("".join(pieces)) if tool == "play" else "".join(pieces)


def _undoes(script: Script, code: str, up: _Marker | None, down: _Marker) -> bool:
    """A heading or a list can look like a marker, so the statements must bear the marker out."""
    start, end = down.start, up.start if up and up.start > down.start else len(code)
    is_paired = up is not None and not _has_code(code[: up.start]) and _has_code(code[:start])
    is_clear = down.tool == "plain" and (is_paired or not down.in_prose)
    if is_clear and "migration" in down.line.lower():
        return True
    below = half(script.text[start:end], code[start:end])
    rest = half(f"{script.text[:start]};{script.text[end:]}", f"{code[:start]};{code[end:]}")
    reverses, is_new = below.reverses(rest), below.has_new_table(rest)
    is_doubtful: object
    if is_clear and is_paired:
        if not is_new and (reverses or (not below.builds and (below.removes or below.changes))):
            return True
        is_doubtful = reverses or not (below.builds and rest.only_builds)
    elif is_clear and reverses and below.only_removes:
        return True
    elif down.in_prose:
        is_doubtful = below.first == "removes" and (below.removes - below.builds) & rest.words
    elif is_new:
        is_doubtful = reverses and below.first == "removes"
    else:
        is_doubtful = (reverses or not below.builds) and (is_clear or up or rest.first)
    if is_doubtful and below.first:
        marker = "-- Down Migration"
        if up and up.tool != "plain":
            marker = re.sub(r"(?i)\bup(s?)\b.*", r"Down\1", up.line).replace(":Down", ":down")
        advice = f"write `{marker}` alone, after an empty line. If it does not, reword it."
        raise _unclear(script, down, f"if this begins the undoing, {advice}")
    return False


def _as_play_reads(text: str) -> str:
    """Play writes ;; for a semicolon inside a statement, and # before its markers and above."""
    head, *rest = re.split(r"(?im)^(?=[^\w!\n]*!ups\b)", text, maxsplit=1)
    head = re.sub(r"(?m)^[ \t]*#.*", "", head) if rest else head
    text = re.sub(r"(?im)^[ \t]*#[^\w!\n]*!(?:up|down)s\b.*", "", head + "".join(rest))
    return text.replace(";;", ";")


def _has_code(code: str) -> bool:
    return bool(code.strip("\0 \t\n"))


def _unclear(script: Script, marker: _Marker, problem: str) -> InvalidLayoutError:
    line = script.text.count("\n", 0, marker.start) + 1
    return InvalidLayoutError.at(f"{script.source}:{line}", problem)


def _markers(text: str, code: str, wordings: _Wordings) -> Iterator[_Marker]:
    block_edge, read_to = None, 0
    has_bodies = bool(re.search(r"(?i)\b(?:TRIGGER|PROCEDURE|FUNCTION|EVENT|PACKAGE)\b", code))
    for run in re.finditer(r"\0[\0\s]*", code):  # comment lines with no code between them
        before, read_to = code[read_to : run.start()].rstrip()[-1:], run.end()
        if wordings.keys().isdisjoint(map(str.strip, text[run.start() : run.end()].split("\n"))):
            continue
        verb = re.split(r"\W", code[run.end() : run.end() + 9])[0].upper()
        if block_edge is None or block_edge.end() <= run.start():
            block_edge = next(_BLOCK_EDGE.finditer(code, run.end()))
        is_in_body = has_bodies and (block_edge[1] is not None or verb == "END")
        starts_statement = before != "," and verb in _VERBS
        is_between = not is_in_body and (before in ";" or starts_statement)
        goes_on_at = -1  # the line after a comment whose sentence has not ended
        for comment in re.finditer("\0", run[0]):
            start = run.start() + comment.start()
            written = text[start : end if (end := text.find("\n", start)) >= 0 else None]
            line, goes_on = written.strip(), start == goes_on_at
            if re.search(r"\w", line) and not line.endswith((".", ";")):
                goes_on_at = start + len(written) + 1
            if line not in wordings:
                continue
            tool, marker = wordings[line]
            if tool not in ("plain", "near"):
                has_more = bool(re.search(r"\w", marker.groupdict().get("more", "")))
                yield _Marker(start, line, tool, bool(marker["down"]), has_more)
            elif is_between and not (goes_on and line.endswith((".", ","))):
                yield _Marker(start, line, tool, bool(marker["down"]), goes_on)
