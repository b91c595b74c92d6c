"""Giving a layout's names another prefix, in any text that holds them.

The same rules serve the statements and what a server renders of them, so the two still agree.
They are patterns, and not the SQL reader, because a usual open must not import that.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from layout.model.errors import InvalidLayoutError
from layout.model.tuples import NamedTuple
from layout.source.literals import Literal, Setting, UnclearError
from layout.source.vocabulary import Vocabulary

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
_MOST_CONTEXT = 2000


class Renaming(NamedTuple):
    """From the prefix that the author wrote to the one that a user chose."""

    old: str
    new: str
    engine: str | None = None  # whose quoting and limits hold
    vocabulary: Vocabulary = Vocabulary()

    def knowing(self, texts: Iterable[str]) -> Renaming:
        """With what these texts of the author's show of whose each word is."""
        return self._replace(vocabulary=self.vocabulary.including(texts, self.old))

    def names(self, text: str) -> str:
        """In a name, a pattern or a sentence. The prefix begins a name, or follows a _ in it."""
        return re.sub(
            rf"(?i)(?<![^\W_]){self.old}",
            lambda found: self.new.upper() if found[0].isupper() else self.new,
            text,
        )

    def sql(self, text: str, source: str = "<statement>") -> str:
        """Values and the engine's own names stay as they are. Raises if a name becomes too long,
        or if a string may be either a name or a value."""
        if self.old not in text.lower():
            return text
        try:
            return self.knowing([text])._sql(text)
        except UnclearError as unclear:
            raise InvalidLayoutError(
                f'{source}:{unclear.line}: the prefix cannot be changed to "{self.new}": {unclear}'
            ) from None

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

    def _sql(self, text: str) -> str:
        pieces: list[str] = []
        strings: list[str] = []
        position, statement = 0, ""  # the code of the statement so far, with its strings empty
        for found in re.finditer(_PIECES[self.engine or "postgres"], text, re.I | re.S | re.X):
            code, piece, kind = text[position : found.start()], found[0], found.lastgroup
            statement = (statement + code.replace("\n", " ")).rpartition(";")[2][-_MOST_CONTEXT:]
            position = found.end()
            if self.old in piece.lower():
                literal = Literal(piece, statement, strings, text[position : position + 80], text)
                try:
                    piece = self._piece(kind, literal)
                except UnclearError as unclear:
                    unclear.line += text.count("\n", 0, found.start())
                    raise
            if kind == "name":
                statement += found[0].strip('"`[]')
            elif kind == "string":
                statement += "''"
                strings.append(self._opened(found[0])[1])
            elif kind == "rows":
                statement = ""
            pieces += self._code(code), piece
        return "".join([*pieces, self._code(text[position:])])

    def _piece(self, kind: str | None, literal: Literal) -> str:
        text = literal.text
        if kind == "comment":
            return self.names(text)
        if kind == "string":
            return self._string(literal)
        may_be_value = self.engine == "sqlite" and text.startswith('"')
        if kind == "rows" or (may_be_value and not literal.is_quoted_name(self.vocabulary.columns)):
            return text
        return text[0] + self._name(text[1:-1]) + text[-1]

    def _string(self, literal: Literal) -> str:
        if literal.is_name():
            return self._code(literal.text)
        if (setting := literal.as_code()) is None:
            return literal.text
        opening, body, escaped = self._opened(literal.text)
        body, mark = self._within(setting, body), literal.text[-1]
        return opening + (body.replace(mark, escaped) + mark if escaped else body + opening)

    def _opened(self, string: str) -> tuple[str, str, str]:
        """Its opening quote, its text, and how it writes a quote in that."""
        mark = string[-1]
        if mark == "$":
            tag = string[: string.index("$", 1) + 1]
            return tag, string[len(tag) : -len(tag)], ""
        letter, _, body = string[:-1].partition(mark)
        has_escapes = (letter or self.engine == "mysql") and f"\\{mark}" in body
        escaped = f"\\{mark}" if has_escapes else mark * 2
        return letter + mark, body.replace(escaped, mark), escaped

    def _within(self, setting: Setting, part: str) -> str:
        """A part of some SQL, read in its place. With no prefix in it, the rest keeps its size."""
        before, after = (re.sub(f"(?i){self.old}", "_", each) for each in setting[:2])
        before, quote = before.replace("\n", " "), setting.quote
        after += " '"  # it ends a string that a later part would end
        whole = self._sql(before + part.replace(quote, quote * 2) + after)
        return whole[len(before) : -len(after)].replace(quote * 2, quote)

    def _code(self, code: str) -> str:
        if self.old not in code.lower():
            return code
        return re.sub(r"\w+(?:\$\w+)*", lambda word: self._name(word[0]), code)

    def _name(self, name: str) -> str:
        if name.lower() in self.vocabulary.engines:
            return name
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
