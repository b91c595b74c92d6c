"""Reading my.cnf. The drivers differ in what they take from it, and their errors quote it."""

import os
import re
from collections.abc import Iterator
from glob import escape, glob

from layout.model.errors import WrongStoreError

_DEEPEST = 10
# In PyMySQL a # is part of a value, as it may be of a password. After a blank it begins a comment.
_OPTION = re.compile(r"""([\w-]+)\s*(?:[=:]\s*(?:(["'])(.*)\2|(.*?)))?(?:\s+#.*)?""")


def read(path: str, depth: int = 0) -> Iterator[tuple[str, str, str | None]]:
    """Each option's group, name and value, in order. A bare name has no value."""
    group = ""
    for line in map(str.strip, _lines(path)):
        if heading := re.match(r"\[(.*?)\]", line):
            group = heading[1].strip()
        elif (directive := re.fullmatch(r"!include(dir)?\s+(.*)", line)) and depth < _DEEPEST:
            is_folder, name = directive.groups()
            included = sorted(glob(os.path.join(escape(name), "*.cnf"))) if is_folder else [name]
            for each in included:
                yield from read(each, depth + 1)
        elif option := _OPTION.fullmatch(line):
            if not group:
                raise WrongStoreError("the option file must begin with a group, such as [client]")
            name, quote, quoted, bare = option.groups()
            yield group, name.lower(), quoted if quote else bare


def _lines(path: str) -> list[str]:
    try:
        with open(path, encoding="utf-8-sig", errors="surrogateescape") as stream:
            return list(stream)
    except (FileNotFoundError, ValueError):  # every driver passes over a file that is not there
        return []
    except OSError as error:
        problem = error.strerror
    raise WrongStoreError(f"cannot read the option file: {problem}")
