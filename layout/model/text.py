"""Small pieces of wording that every message shares."""

from collections.abc import Iterable

_LOWER = {code: code + 32 for code in range(ord("A"), ord("Z") + 1)}


def fold(name: str) -> str:
    """Lower the ASCII letters only: to a database, É and é are different names."""
    return name.lower() if name.isascii() else name.translate(_LOWER)


def printable(text: str, keep: str = "") -> str:
    """Escape whatever a terminal would act on, other than the characters in `keep`."""
    if text.isprintable():
        return text
    unsafe = (c for c in set(text) if not c.isprintable() and c not in keep)
    return text.translate({ord(c): ascii(c)[1:-1] for c in unsafe})


def file_and_line(location: str) -> tuple[str, int | None]:
    """The parts of a location, which users know as one text: "file:line", or a name alone."""
    file, _, line = location.rpartition(":")
    return (file, int(line)) if file and line.isdecimal() else (location, None)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or all of them."""
    from difflib import get_close_matches

    known = sorted(choices)
    if nearest := get_close_matches(word.lower(), known, n=1):
        return f'Did you mean "{nearest[0]}"?'
    return f"Choose from: {', '.join(known)}."
