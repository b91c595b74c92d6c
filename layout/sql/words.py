"""Finding what a text may name by its words alone, at a small part of the cost of reading it."""

import re


def words_in(text: str) -> set[str]:
    """In lower case. A name that has no word at all may be in any text."""
    return {"", *re.findall(r"\w+", text.lower())}


def word_of(name: str) -> str:
    """One that every text has which names it."""
    return max(re.findall(r"\w+", name.lower()), key=len, default="")
