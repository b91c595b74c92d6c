"""What a string in SQL stands for. It is a value, unless its statement says otherwise."""

from __future__ import annotations

import re

from layout.model.tuples import NamedTuple

_COMPARED = r"(?:=|<>|!=|LIKE|IN\s*\([\s',]*)"
_HOLDS_A_NAME = r"\b(?:TG_(?:TABLE_NAME|RELNAME|NAME)|regclass)\b(?:\)?::\w+|\s+AS\s+\w+|\))*"
_BEFORE_A_NAME = rf"""(?ix)(?:
    \b(?:nextval|currval|setval|to_reg\w+|pg_get_\w+|pg_\w+_size|pg_notify|pragma_\w+)\s*\(
    |\bPRAGMA\s+[\w.]+\s*[(=]
    |{_HOLDS_A_NAME}\s*(?:{_COMPARED}|NOT\s+{_COMPARED}|WHEN[\s',]*)
    |\bCASE\s+[\w:]*{_HOLDS_A_NAME}\s+WHEN\b(?:(?!\b(?:END|CASE)\b).)*\bWHEN[\s',]*
    |\b(?:TABLE|INDEX|VIEW|TRIGGER|EXISTS|INTO|REFERENCES|regclass)
    |\bUSING\s+fts\w+\s*\([^;]*\bcontent\s*=
    |\b(?:FROM|JOIN|UPDATE)\s+(?:main\.)?
        (?:pg_|information_schema\b|sqlite_(?:master|schema|sequence)).*name\)?\s*{_COMPARED}
    |\bINTO\s+(?:main\.)?sqlite_sequence\b(?:(?!\bFROM\b).)*
    )\s*\Z"""
_AFTER_A_NAME = r"""(?ix)\s*(?:
    (?:::|AS\s)\s*(?:pg_catalog\.)?reg(?:class|type|proc|namespace|config)
    |(?:=|<>|!=)\s*(?:TG_(?:TABLE_NAME|RELNAME|NAME)\b|[\w.]+::regclass))"""
_BEFORE_CODE = r"(?i)\b(?:AS|DO(?:\s+LANGUAGE\s+\w+)?|PREPARE\s+\w+\s+FROM)\s*\Z"
_EXECUTE = r"\bEXECUTE\b(?!\s+(?:FUNCTION|PROCEDURE|ON)\b)(?:\s+IMMEDIATE\b)?"
_TO_RUN = r"(?:(?!\b(?:USING|LOOP)\b)[^;])*"
_ASSIGNMENT = r"""(?ix)(?:\A|\b(?:BEGIN|DECLARE|THEN|ELSE|LOOP|SET|FOREACH)\b)\s*(@?\w+)
    (?:\s+(?:CONSTANT\s+)?(?:text|name|varchar)[\d()\[\]]*)?\s*(?::?=|DEFAULT\b|IN\s+ARRAY\b)"""
_QUOTES = {"quote_literal": "'", "quote_nullable": "'", "quote": "'", "quote_ident": '"'}
_FORMAT_QUOTES = {"L": "'", "I": '"', "s": ""}
_BEFORE_AN_OPERAND = r"""(?ix)(?:[=<>|+*/-]
    |\b(?:SELECT|DISTINCT|WHERE|AND|OR|NOT|IS|LIKE|GLOB|MATCH|BETWEEN|CASE|WHEN|THEN|ELSE))\s*\Z"""
_BEFORE_NAMES = r"""(?ix)\b(?:(?:TABLE|EXISTS|INTO|REFERENCES|VIEW|ON|USING|WITH|RECURSIVE)\s*[\w.]+
    |KEY|UNIQUE|USING|CONFLICT|SET|FROM)\s*\Z"""


class UnclearError(Exception):
    """A string may be a name or a value. The message says how to write each."""

    line = 1


class Setting(NamedTuple):
    """The SQL that will stand around a string's text when that runs."""

    before: str = ""
    after: str = ""
    quote: str = ""  # that is doubled in the text


class _Call(NamedTuple):
    start: int  # of its arguments
    function: str
    argument: int


class Literal(NamedTuple):
    text: str  # as written
    before: str  # the code of its statement so far, with the strings empty
    strings: list[str]  # what those held
    after: str
    script: str

    def is_name(self) -> bool:
        return bool(re.search(_BEFORE_A_NAME, self.before) or re.match(_AFTER_A_NAME, self.after))

    def as_code(self) -> Setting | None:
        """None if it is no part of any SQL."""
        if re.search(_BEFORE_CODE, self.before):
            return Setting()
        is_identifier = re.search(r"(?i)\bquote_ident\s*\(\s*\Z", self.before)
        if is_identifier and not re.search(f"(?i){_EXECUTE}", self.before):
            return Setting('"', '"', '"')
        if (start := self._start_of_dynamic_sql()) is None:
            return None
        if re.search(rf"(?i){_COMPARED}\s*\Z", self.before[start:]):
            return None
        lead, rest, quote, is_changed = "", "", "", False
        for call in _open_calls(self.before, start):
            earlier = self._strings(start, call.start)
            lead, start, mark = lead + "".join(earlier), call.start, _QUOTES.get(call.function, "")
            if call.function == "format" and call.argument:
                head, mark, tail = self._placeholder(call)
                lead, rest, start = lead + head, tail + rest, self.before.rindex(",")
            elif not mark and call.function not in ("", "format", "concat"):
                if re.search(rf"(?i)\bPREPARE\s+{call.function}\b", self.script):
                    return None
                is_changed = True
            if mark and not quote:
                lead, rest, quote = lead + mark, mark + rest, mark
        if is_changed and not quote:
            raise self._unclear()
        return Setting(lead + "".join(self._strings(start, len(self.before))), rest, quote)

    def is_quoted_name(self, columns: frozenset[str]) -> bool:
        """SQLite takes "text" for a string wherever a value may stand and no column is so named."""
        before = self.before.rstrip()
        if before.endswith(".") or self.after.lstrip().startswith(".") or self.is_name():
            return True
        calls = _open_calls(before, 0)
        inside = before[calls[-1].start :] if calls else before
        if re.search(r"(?i)\bDEFAULT[\s(]*\Z", before):
            return False
        if re.search(r"(?i)\bVALUES\s*\((?:(?!\b(?:SELECT|CONFLICT|RETURNING)\b).)*\Z", before):
            return False
        if before.endswith(("(", ",")):
            if calls and re.search(_BEFORE_NAMES, before[: calls[-1].start - 1]):
                return True
            if re.search(r"(?i)\b(?:FROM|SET|OF|WITH)\b(?!.*\bSELECT\b)", inside):
                return True
        elif not re.search(_BEFORE_AN_OPERAND, before):
            return True
        if self.text[1:-1].lower() in columns:
            return True
        raise UnclearError(
            f"{self.text} may be a column or a value. Write a value in 'single quotes', "
            "and a column in `backticks`."
        )

    def _start_of_dynamic_sql(self) -> int | None:
        if running := re.search(rf"(?i){_EXECUTE}(?={_TO_RUN}\Z)", self.before):
            return running.end()
        for assignment in list(re.finditer(_ASSIGNMENT, self.before))[-1:]:
            name = rf"(?<![\w@]){assignment[1]}\b"
            whole = rf"(?:{_EXECUTE}|\bPREPARE\s+\w+\s+FROM)\s+{name}(?!\s*[|(])"
            if re.search(rf"(?i){whole}", self.script):
                return assignment.end()
            if re.search(rf"(?i){_EXECUTE}{_TO_RUN}{name}", re.sub("'[^']*'", "", self.script)):
                raise self._unclear()
        return None

    def _strings(self, start: int, end: int) -> list[str]:
        later = self.before.count("''", end)
        count = self.before.count("''", start, end)
        return self.strings[: len(self.strings) - later][-count:] if count else []

    def _placeholder(self, call: _Call) -> tuple[str, str, str]:
        """Of a call of format(): the template before this argument, its quote, and the rest."""
        written = re.match(r"(?:\s|''|\|\|)+,", self.before[call.start :])
        template = "".join(self._strings(call.start, call.start + written.end())) if written else ""
        uses, number = [], 0
        for found in re.finditer(r"%%|%(?:(\d+)\$)?-?\d*([sIL])", template):
            if found[2]:
                number = int(found[1] or number + 1)
                if number == call.argument:
                    uses.append(found)
        if len({use[2] for use in uses}) != 1:
            raise self._unclear()
        return template[: uses[0].start()], _FORMAT_QUOTES[uses[0][2]], template[uses[0].end() :]

    def _unclear(self) -> UnclearError:
        return UnclearError(
            f"{self.text:.80} goes into dynamic SQL, where it may be a name or a value. Write a "
            "name in quote_ident(), and pass a value with USING."
        )


def _open_calls(code: str, start: int) -> list[_Call]:
    """The parentheses that are still open at the end, outermost first."""
    calls: list[_Call] = []
    for found in re.compile(r"(\w*)\s*[(\[]|[)\],]").finditer(code, start):
        if found[1] is not None:
            calls.append(_Call(found.end(), found[1].lower(), 0))
        elif calls and found[0] == ",":
            calls[-1] = calls[-1]._replace(argument=calls[-1].argument + 1)
        elif calls:
            calls.pop()
    return calls
