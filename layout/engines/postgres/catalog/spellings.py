"""What the server keeps as it was written, or prints by where the store is, in one spelling."""

from __future__ import annotations

import re
from functools import cached_property

from layout.engines.postgres.catalog.definitions import Fact, objects_of
from layout.engines.postgres.session import PostgresSession
from layout.model.catalog import Object
from layout.sql.dialects import POSTGRES
from layout.sql.tokens import cut

_TRUTHS = {
    **dict.fromkeys("1 on t tr tru true y ye yes".split(), "on"),
    **dict.fromkeys("0 of off f fa fal fals false n no".split(), "off"),
}
_DEFAULTS = {
    "": {"security_barrier": "off", "security_invoker": "off"},  # of a view
    "btree": {"fillfactor": "90", "deduplicate_items": "on"},
    "hash": {"fillfactor": "75"},
    "gist": {"fillfactor": "90", "buffering": "auto"},
    "spgist": {"fillfactor": "80"},
    "gin": {"fastupdate": "on"},
    "brin": {"pages_per_range": "128", "autosummarize": "off"},
}
_OPTION = r"\w+=(?:'(?:[^']|'')*'|\"[^\"]*\"|[\w.+-]+)"
_STORAGE = re.compile(rf"(?<=\)) WITH \(({_OPTION}(?:, {_OPTION})*)\)")
_SETTINGS = re.compile(r"(?:\n SET \S+ TO .*)+")
_UNITS = {
    **{unit: 1024**power for power, unit in enumerate(["B", "kB", "MB", "GB", "TB"])},
    "us": 1,
    "ms": 10**3,
    "s": 10**6,
    "min": 6 * 10**7,
    "h": 36 * 10**8,
    "d": 864 * 10**8,
}
_ICU_LOCALE = re.compile(r"(?<=LOCALE = ')([\w-]*)(?:@([\w=;-]*))?(?=')")
_ICU_WORDS = {
    "collation": "co",
    "colalternate": "ka",
    "colbackwards": "kb",
    "colcaselevel": "kc",
    "colcasefirst": "kf",
    "colnormalization": "kk",
    "colnumeric": "kn",
    "colreorder": "kr",
    "colstrength": "ks",
    "maxvariable": "kv",
    "dictionary": "dict",
    "gb2312han": "gb2312",
    "phonebook": "phonebk",
    "traditional": "trad",
    "primary": "level1",
    "secondary": "level2",
    "tertiary": "level3",
    "quaternary": "level4",
    "identical": "identic",
    "non-ignorable": "noignore",
    "yes": "true",
    "no": "false",
}
# The built-in functions that are later than version 13, the oldest that is supported.
_NEW_BUILT_INS = """
SELECT DISTINCT proname::text FROM pg_catalog.pg_proc WHERE oid BETWEEN 6122 AND 9999
"""
_PROVIDED = r"""
SELECT DISTINCT schema, substring(identity FROM '^(?:"[^"]*"|[^.])*\.("[^"]*"|[^( \[]+)')
FROM pg_catalog.pg_depend, pg_catalog.pg_identify_object(classid, objid, 0)
WHERE deptype = 'e' AND schema <> 'pg_catalog'
"""


class Speller:
    """It asks the server only if there is something to ask about."""

    def __init__(self, session: PostgresSession) -> None:
        self._session = session

    def respelled(self, item: Object) -> Object:
        facts = tuple(filter(None, map(self._fact, item.facts)))
        return item if facts == item.facts else objects_of(facts)[0]

    def _fact(self, fact: Fact) -> Fact | None:
        text = fact.text
        if fact.kind == "options" and not (text := _options(text, "")):
            return None
        if fact.type == "index" or fact.kind == "EXCLUDE":
            method = next(iter(re.findall(r" USING (\w+) \(", text)), "")
            text = _STORAGE.sub(lambda m: _with(_options(m[1], method)), text)
        head, mark, body = text.partition("\nAS ") if fact.label else (text, "", "")
        if fact.type in ("function", "procedure"):
            head = _SETTINGS.sub(lambda m: self._in_order(m[0]), head, count=1)
        elif fact.type == "collation":  # from version 16, ICU's are kept as language tags
            head = _ICU_LOCALE.sub(lambda m: _language_tag(m[1], m[2] or ""), head)
        key = self._unqualified(fact.key) if "(" in fact.key else fact.key
        return fact._replace(key=key, text=self._unqualified(head) + mark + body)

    def without_home(self, text: str) -> str:
        """Once the server has a function with the name of an application's, it prints the
        application's with its schema, although the calls are the same as before."""
        home = re.escape(self._session.home)
        return re.sub(
            rf'(?<![\w$."])(?:{home}|"{home}")\.(\w+)(?=\()',
            lambda call: call[1] if call[1] in self._new_built_ins else call[0],
            text,
        )

    @cached_property
    def _new_built_ins(self) -> set[str]:
        return {name for (name,) in self._session.run(_NEW_BUILT_INS)}

    def _in_order(self, lines: str) -> str:
        """A routine's settings."""
        pairs = sorted(re.findall(r"\n SET (\S+) TO (.*)", lines))
        return "".join(f"\n SET {name} TO {self._value(name, value)}" for name, value in pairs)

    def _value(self, name: str, value: str) -> str:
        kind, unit = self._settings.get(name.strip('"').lower(), ("string", ""))
        bare = value.strip("'")
        if kind in ("bool", "enum"):
            return f"'{_TRUTHS.get(bare.lower(), bare.lower())}'"
        amount, base = (re.fullmatch(r"(-?\d*\.?\d*) *([a-zA-Z]*)", each) for each in (bare, unit))
        if kind == "string" or not (amount and base and amount[1].strip("-.")):
            return value
        scale = _UNITS.get(amount[2], 1) / _UNITS.get(base[2], 1) / int(base[1] or 1)
        return f"'{float(amount[1]) * (scale if amount[2] else 1):.12g}'"

    @cached_property
    def _settings(self) -> dict[str, tuple[str, str]]:
        query = "SELECT lower(name), vartype, coalesce(unit, '') FROM pg_catalog.pg_settings"
        return {name: (kind, unit) for name, kind, unit in self._session.run(query)}

    def _unqualified(self, text: str) -> str:
        """The server names an extension's schema unless the store shares it."""
        if "." not in text or not self._provided:
            return text
        tokens = POSTGRES.tokens(text)
        spans: list[tuple[int, int]] = []
        for index, dot in enumerate(tokens[1:-1], 1):
            schema, rest = tokens[index - 1], text[dot.end :]
            if dot.text != "." or not (name := re.match(r'"[^"]*"|[\w$]+|[^)\w]+', rest)):
                continue
            if (schema.text, name[0]) not in self._provided:
                continue
            if text.endswith("OPERATOR(", 0, schema.start):
                end = dot.end + name.end()
                spans += (schema.start - len("OPERATOR("), dot.end), (end, end + 1)
            else:
                spans.append((schema.start, dot.end))
        return cut(text, spans)

    @cached_property
    def _provided(self) -> set[tuple[str, ...]]:
        return set(self._session.run(_PROVIDED))


def _language_tag(locale: str, keywords: str) -> str:
    """`de_AT@collation=phonebook` is `de-AT-u-co-phonebk`."""
    pairs = (each.split("=") for each in keywords.lower().split(";") if each)
    said = sorted("-".join(_ICU_WORDS.get(word, word) for word in pair) for pair in pairs)
    tag = "-".join([locale.replace("_", "-") or "und", *(["u", *said] if said else [])])
    return re.sub(r"(?<=-k[a-z])-true\b", "", tag)


def _with(options: str) -> str:
    return options and f" WITH ({options})"


def _options(text: str, method: str) -> str:
    """In order, and without those that only say what holds anyway."""
    defaults, said = _DEFAULTS.get(method, {}), {}
    for name, _, value in (each.partition("=") for each in re.findall(_OPTION, text)):
        bare = value.strip("'\"").lower()
        if re.fullmatch(r"[1-9]\d*(\.0*)?", bare) and defaults.get(name) not in ("on", "off"):
            said[name] = bare.partition(".")[0]
        elif name in defaults or name == "check_option" or bare in _TRUTHS:
            said[name] = _TRUTHS.get(bare, bare)
        else:
            said[name] = value
    return ", ".join(f"{k}={v}" for k, v in sorted(said.items()) if v != defaults.get(k))
