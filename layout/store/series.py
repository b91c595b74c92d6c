"""Which versions of a server spell definitions alike."""

import re


def series_of(version: str) -> str:
    """Less the last number, which only counts fixes: 15 of 15.4, and 8.4 of 8.4.2-log."""
    numbers = re.split(r"[^\d.]", version, maxsplit=1)[0]
    return numbers.rpartition(".")[0] or numbers
