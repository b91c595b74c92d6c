"""D1's key in a header, beside SQLite's: `batch`, a random mark of the batch that wrote it.

An answer can be lost, and the mark then tells whether the batch ran.
"""

from layout.model.header import INITIALISING, Header

_BATCH = "batch"


def marked(header: Header, mark: str) -> Header:
    return header._replace(details={**header.details, _BATCH: mark})


def has_mark(details: object, mark: str) -> bool:
    """Takes the column as it was read, which need not be JSON."""
    return mark in str(details)


def as_claim(header: Header) -> Header:
    """What stands for a marked header until its batch has run to the end."""
    details = {"building": header.details["layout"], _BATCH: header.details[_BATCH]}
    return header._replace(state=INITIALISING, details=details)
