"""A schema as a tree with many spellings, and careless edits to one of them.

A node is a string of keywords and marks, a list of nodes, or a function that picks a spelling.
"""

import re

GAPS = [" "] * 12 + ["\n", "\t ", "\r\n", "/**/", " /* it's; \" */", " -- ) ;'\n", "\f"]
WORD = re.compile(r"[\w$]+")
SPARE_WORDS = [
    *"NOT NULL DESC ASC UNIQUE DISTINCT ALL LEFT INNER OUTER STORED DEFERRABLE AS ISNULL".split(),
    *("+", "-", ",", "*", "main.", "0", "'1'"),
    *("NULLS FIRST", "NULLS LAST", "COLLATE NOCASE", "COLLATE BINARY"),
]


def either(*nodes):
    return lambda random: words(random.choice(nodes), random)


def optional(node):
    return either(node, [])


def exactly(literal):
    return lambda random: [literal]


def listed(nodes, separator=","):
    return [part for node in nodes for part in (separator, node)][1:]


def any_order(nodes, separator=""):
    return lambda random: words(listed(random.sample(nodes, len(nodes)), separator), random)


def name(text, quotes='"`['):
    """Where only a name can stand, add the single quote to `quotes`."""
    bare = WORD.fullmatch(text) and text not in ("order", "group")
    return lambda random: [
        _quoted(_any_case(text, random), random.choice([*quotes, *[""] * 3 * bool(bare)]))
    ]


def _quoted(text, mark):
    if mark == "[":
        return f"[{text}]"
    return mark + text.replace(mark, mark * 2) + mark if mark else text


def _any_case(text, random):
    return random.choice([str.upper, str.lower, str.title])(text) if text.isascii() else text


def words(node, random):
    if isinstance(node, str):
        return [_any_case(word, random) for word in node.split()]
    if isinstance(node, list):
        return [word for part in node for word in words(part, random)]
    return node(random)


def spaced(words, random):
    text = words[0]
    for word in words[1:]:
        may_touch = text[-1] in "(),;" or word in "(),;"
        text += ("" if may_touch and random.random() < 0.5 else random.choice(GAPS)) + word
    return text


def spell(schema, random):
    return spaced(words(schema, random), random)


def edited(words, random):
    """One edit that knows nothing of SQL. Most are small enough to pass for a spelling."""
    at = random.randrange(len(words))
    end = min(at + random.choice([1, 2, 3, 3, 4, 5, 7]), len(words))
    before, word, after = words[:at], words[at], words[at + 1 :]
    text = word[1:-1] if word[0] in "'\"`[" else word
    return random.choice(
        [
            before + after,
            before + words[end:],
            [*before, word.swapcase(), *after],
            [*before, _quoted(text, random.choice(["", "'", '"', "`"])), *after],
            [*before, random.choice(words), *after],
            [*before, random.choice(SPARE_WORDS), word, *after],
            [*before, "(", *words[at:end], ")", *words[end:]],
            [*before, *words[at + 1 : end], word, *words[end:]],
            _without_a_pair(words, at),
        ]
    )


def _without_a_pair(words, at):
    """Drop the next pair of parentheses."""
    opened = []
    for index in range(at, len(words)):
        if words[index] == "(":
            opened.append(index)
        elif words[index] == ")" and opened:
            return words[: opened[-1]] + words[opened[-1] + 1 : index] + words[index + 1 :]
    return words
