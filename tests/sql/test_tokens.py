"""Headers keep digests of a server's tokens, so every sqlglot must cut them in the same places."""

import pytest

from layout.source.files import Script
from layout.sql import reader, tokenizer
from layout.sql.dialects import MYSQL, POSTGRES, mysql_under

CASES = [
    (POSTGRES, "a>=-1 @-b ->>'k'::text", "a|>=|-|1|@-|b|->>|'k'|::|text"),
    (POSTGRES, "1.5e-3 1..2 1_000 .5 $1+$2", "1.5e-3|1|.|.|2|1_000|.|5|$1|+|$2"),
    (POSTGRES, r"E'\';' '\' n'x' U&'y'", r"E'\';'|'\'|n|'x'|U|&|'y'"),
    (POSTGRES, "E'a'\n'\\'' b", "E'a'\n'\\''|b"),
    (POSTGRES, "$a1$ $a2$;-- $a2$ $a1$ a$b$ $$$$", "$a1$ $a2$;-- $a2$ $a1$|a$b$|$$$$"),
    (POSTGRES, "a/*/* ' */*/b--'\nc{#d", "a|b|c|{|#|d"),
    (POSTGRES, 'a\xa0b "c""; d"', 'a\xa0b|"c""; d"'),
    (MYSQL, "1--1 -- '\n2#'\n/* /* */3", "1|-|-|1|2|3"),
    (MYSQL, "1a 0x1F .5 x'0' N'a' _utf8'b'", "1a|0x1F|.5|x'0'|N'a'|_utf8|'b'"),
    (MYSQL, "@a.b:=@@global.c<=>u@'h'", "@a.b|:=|@@global.c|<=>|u|@'h'"),
    (MYSQL, r"""'\';' "a""b" `;`""", r"""'\';'|"a""b"|`;`"""),
    (MYSQL, "/*!50100 a */ /*M!1 b*/ /*T![ttl] c */ /*!999999 d */", "a|b|c"),
    (mysql_under("NO_BACKSLASH_ESCAPES"), r"'\' 'a'", r"'\'|'a'"),
]


@pytest.mark.parametrize("window", [1, 5, 1000])
@pytest.mark.parametrize(("dialect", "text", "tokens"), CASES)
def test_tokens_end_where_the_engine_ends_them(monkeypatch, window, dialect, text, tokens):
    monkeypatch.setattr(tokenizer, "_WINDOW", window)
    assert [token.text for token in dialect.tokens(text)] == tokens.split("|")


@pytest.mark.parametrize("before", ["", "\n\t", "-- a\n/* b */ ", "SELECT 1;\f;"])
@pytest.mark.parametrize(("dialect", "text", "tokens"), CASES[:-1])
def test_a_statements_tokens_are_placed_in_its_own_text(before, dialect, text, tokens):
    *_, statement = reader.read(Script("file", f"{before}{text};"), dialect)
    assert [statement.sql[each.start : each.end] for each in statement.tokens] == tokens.split("|")
