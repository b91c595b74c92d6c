"""Varying a script with no regard for grammar: comments, quotes, case and parentheses."""

import re

_TOKEN = re.compile(r"""[xX]?'[^']*'|"[^"]*"|\[[^\]]*\]|[\w.]+(?<=\d)|\w+|[<>=!|]+|\S""")
GAPS = [
    *("", "  ", "/**/", " /* why */ ", " /* it's */ ", " /* = */ "),
    *(" -- printable\n", " /* text */ ", " /* blob */ ", " /* really */ "),
]
QUOTES = ["{}", '"{}"', "[{}]", "`{}`", "'{}'"]
_LONGEST_GROUP = 12


def pieces(sql):
    """Tokens at the even positions, and the gaps between them at the odd ones."""
    found, end = [], 0
    for match in _TOKEN.finditer(sql):
        found += sql[end : match.start()], match[0]
        end = match.end()
    return found[1:]


def variations(parts, at):
    """Each way to vary the token at this position, or the gap after it."""
    token = parts[at]
    bare = token[1:-1] if token[0] in "'\"[`" else token
    changes = [{at: token.swapcase()}]
    changes += [{at: quotes.format(bare)} for quotes in QUOTES if re.search(r"\w", bare)]
    changes += [{at + 1: gap} for gap in GAPS if at + 1 < len(parts)]
    depth = 0
    for end in range(at, len(parts), 2):
        depth += (parts[end] == "(") - (parts[end] == ")")
        if depth < 0:
            break
        if depth == 0 and end - at < 2 * _LONGEST_GROUP:
            changes.append({at: f"({token}", end: f"({token})" if end == at else f"{parts[end]})"})
        if depth == 0 and token == "(":
            changes.append({at: " ", end: " "})
            break
    for change in changes:
        varied = [change.get(index, part) for index, part in enumerate(parts)]
        if varied != parts:
            yield varied


def every_variation(sql):
    parts = pieces(sql)
    for at in range(0, len(parts), 2):
        yield from map("".join, variations(parts, at))


def varied(sql, random, times):
    parts = pieces(sql)
    for _ in range(times):
        parts = random.choice([parts, *variations(parts, random.randrange(0, len(parts), 2))])
    return "".join(parts)
