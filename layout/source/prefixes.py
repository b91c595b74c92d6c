"""Giving a layout's names another prefix, in any text that holds them.

The same rules serve the statements and what a server renders of them, so the two still agree.
They are patterns, and not the SQL reader, because a usual open must not import that.
"""

from __future__ import annotations

import re
from typing import Any

from layout.model.errors import InvalidLayoutError
from layout.model.tuples import NamedTuple

_LONGEST_NAME = {"postgres": 63, "mysql": 64}  # in bytes
_WORD = r"[\w$]+"
_PLAIN = r"'(?:[^']|'')*+'"
_ESCAPED = r"'(?:[^'\\]|''|\\.)*+'"
_PIECES = {
    "sqlite": rf"""(?P<comment>--[^\n]*|/\*.*?\*/)|(?P<string>{_PLAIN})
        |(?P<name>"[^"]*"|`[^`]*`|\[[^\]]*\])""",
    "postgres": rf"""(?P<comment>--[^\n]*|/\*.*?\*/)|(?P<name>"[^"]*")
        |(?P<rows>\bFROM\s+STDIN\b[^;]*;.*?\n\\\.)
        |(?P<string>\bE{_ESCAPED}|{_PLAIN}|(?<![\w$])(?P<tag>\$(?!\d)\w*\$).*?(?P=tag))""",
    "mysql": rf"""(?P<comment>(?:--(?=\s)|\#)[^\n]*|/\*(?!M?!).*?\*/)|(?P<name>`[^`]*`)
        |(?P<string>{_ESCAPED}|"(?:[^"\\]|""|\\.)*+")""",
}
# A string is a value, unless the code of its statement says that it is a name, or code itself.
_BEFORE_A_NAME = r"""(?ix)(?:
    \b(?:nextval|currval|setval|to_reg\w+|pg_get_\w+|pg_\w+_size|pg_notify|pragma_\w+)\s*\(
    |\bPRAGMA\s+[\w.]+\s*[(=] | \bTG_(?:TABLE_NAME|RELNAME|NAME)\s*(?:=|<>)
    |\b(?:TABLE|INDEX|VIEW|TRIGGER|EXISTS|INTO|REFERENCES|regclass)
    |\bUSING\s+fts\w+\s*\([^;]*\bcontent\s*=
    |\b(?:FROM|JOIN|UPDATE)\s+(?:pg_|information_schema\b|sqlite_(?:master|schema|sequence))
        .*(?:name\s*(?:=|<>|!=|LIKE|IN\s*\([\s',]*))
    )\s*\Z"""
_AFTER_A_NAME = r"(?i)\s*(?:::|AS\s)\s*(?:pg_catalog\.)?reg(?:class|type|proc|namespace|config)"
_BEFORE_CODE = r"""(?ix)(?:
    \b(?:AS|DO(?:\s+LANGUAGE\s+\w+)?|PREPARE\s+\w+\s+FROM)\s*
    |\bEXECUTE\b(?!\s+(?:FUNCTION|PROCEDURE|ON)\b)(?:(?!\bUSING\b).)*
    )\Z"""
_MOST_CONTEXT = 2000


class Renaming(NamedTuple):
    """From the prefix that the author wrote to the one that a user chose."""

    old: str
    new: str
    engine: str | None = None  # whose quoting and limits hold

    def names(self, text: str) -> str:
        """In a name, a pattern or a sentence. The prefix begins a name, or follows a _ in it."""
        return re.sub(
            rf"(?i)(?<![^\W_]){self.old}",
            lambda found: self.new.upper() if found[0].isupper() else self.new,
            text,
        )

    def sql(self, text: str) -> str:
        """Values stay as they are. Raises if a name becomes too long."""
        if self.old not in text.lower():
            return text
        pieces: list[str] = []
        position, statement = 0, ""  # the code of the statement so far, with its strings empty
        for found in re.finditer(_PIECES[self.engine or "postgres"], text, re.I | re.S | re.X):
            code, piece, kind = text[position : found.start()], found[0], found.lastgroup
            statement = (statement + code).rpartition(";")[2][-_MOST_CONTEXT:]
            position = found.end()
            if kind == "comment":
                piece = self.names(piece)
            elif kind == "name":
                piece = piece[0] + self._name(piece[1:-1]) + piece[-1]
                statement += found[0].strip('"`[]')
            elif kind == "string":
                piece = self._string(piece, statement, text[position : position + 80])
                statement += "''"
            else:
                statement = ""
            pieces += self._code(code), piece
        return "".join([*pieces, self._code(text[position:])])

    def data(self, value: Any) -> Any:
        """In JSON whose texts are names and SQL. A list of texts may be the lines of one."""
        if isinstance(value, str):
            return self.sql(value)
        if isinstance(value, dict):
            return {self.sql(key): self.data(each) for key, each in value.items()}
        if not isinstance(value, list):
            return value
        if value and all(isinstance(each, str) and "\n" not in each for each in value):
            return self.sql("\n".join(value)).split("\n")
        return [self.data(each) for each in value]

    def cut_short(self, rendered: str, written: str) -> str | None:
        """A name that a server may have cut to fit, and would cut elsewhere under this prefix."""
        if len(self.old) == len(self.new):
            return None
        longest = _LONGEST_NAME.get(self.engine or "")
        full = (name for name in re.findall(_WORD, rendered) if len(name.encode()) == longest)
        return next((n for n in full if self.old in n and n not in written.lower()), None)

    def _string(self, string: str, before: str, after: str) -> str:
        if self.old not in string.lower():
            return string
        before = before.replace("\n", " ")
        if re.search(_BEFORE_A_NAME, before) or re.match(_AFTER_A_NAME, after):
            return self._code(string)
        if not re.search(_BEFORE_CODE, before):
            return string
        mark = string[-1]
        if mark == "$":
            tag = string[: string.index("$", 1) + 1]
            return tag + self.sql(string[len(tag) : -len(tag)]) + tag
        opening, _, body = string[:-1].partition(mark)
        has_escapes = (opening or self.engine == "mysql") and f"\\{mark}" in body
        inner = f"\\{mark}" if has_escapes else mark * 2
        return opening + mark + self.sql(body.replace(inner, mark)).replace(mark, inner) + mark

    def _code(self, code: str) -> str:
        if self.old not in code.lower():
            return code
        return re.sub(r"\w+(?:\$\w+)*", lambda word: self._name(word[0]), code)

    def _name(self, name: str) -> str:
        renamed, longest = self.names(name), _LONGEST_NAME.get(self.engine or "")
        if longest and len(renamed.encode()) > longest and renamed != name:
            raise InvalidLayoutError(
                f'the prefix "{self.new}" is too long: it makes the name {renamed}, and '
                f"{self.engine} allows {longest} bytes. Choose a shorter one."
            )
        return renamed


def require_plain(prefix: object) -> None:
    """It must read the same with and without quotes, on every engine."""
    if not (isinstance(prefix, str) and re.fullmatch(r"[a-z][a-z0-9_]{0,61}", prefix)):
        raise InvalidLayoutError(
            'a prefix must be a plain name, such as "acme_": a lower-case letter, then such '
            f"letters, digits and _, and not too long for a name. This is {prefix!r:.80}"
        )
    if prefix.startswith(("sqlite_", "pg_")):
        raise InvalidLayoutError(f'the prefix "{prefix}" is reserved for an engine\'s own names')
