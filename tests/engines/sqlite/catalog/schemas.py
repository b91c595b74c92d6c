"""Hypothesis strategies for schemas: tables p, t and log, index i, view v and trigger g."""

from hypothesis import strategies as st

from tests.engines.sqlite.catalog.spelling import any_order, either, exactly, listed, name, optional

NAMES = ["a", "b", "key", "desc", "end", "like", "offset", "rows", "order", "é", "x y", 'q"', "n$"]
TYPES = ["", "INTEGER", "INT", "TEXT", "REAL", "BLOB", "VARCHAR ( 9 )", "UNSIGNED BIG INT"]
LITERALS = ["0", "1", "2", "1.5", ".5", "0x1F", "'a'", "'A'", "'it''s'", "'--'", "x'00'", "NULL"]
CONFLICTS = [optional("ON CONFLICT ABORT"), "ON CONFLICT IGNORE", "ON CONFLICT REPLACE"]
ACTIONS = [optional("ON DELETE NO ACTION"), "ON DELETE CASCADE", "ON DELETE SET NULL"]
ASCENDING = optional("ASC")

# From the loosest to the tightest, as in SQLite's page on expressions.
OR, AND, NOT, EQUALITY, COMPARISON, BITS, SUM, PRODUCT, CONCAT, COLLATE, UNARY, ATOM = range(12)
BINARY = [
    (OR, "OR"),
    (AND, "AND"),
    (EQUALITY, either("=", "==")),
    (EQUALITY, either("<>", "!=")),
    (EQUALITY, either("IS", "IS NOT DISTINCT FROM")),
    (EQUALITY, either("IS NOT", "IS DISTINCT FROM")),
    (EQUALITY, "NOT LIKE"),
    (COMPARISON, "<"),
    (COMPARISON, ">="),
    (BITS, "&"),
    (SUM, "+"),
    (SUM, "-"),
    (PRODUCT, "*"),
    (CONCAT, "||"),
]


def label(text):
    return name(text, "\"`['")


def create(kind, called):
    return ["CREATE", kind, optional("IF NOT EXISTS"), optional("main ."), label(called)]


class Builder:
    def __init__(self, draw):
        self.draw = draw
        self.names = draw(st.lists(st.sampled_from(NAMES), min_size=3, max_size=3, unique=True))
        self.action = self.one(*ACTIONS)  # for all keys, because which acts first is not defined
        self.is_indexing = False  # an index's expressions are matched by the very text of a type

    def one(self, *choices):
        return choices[self.draw(st.integers(0, len(choices) - 1))]

    def maybe(self, node):
        return self.one([], node)

    def column(self, row=""):
        return [row and [name(row), "."], name(self.one(*self.names))]

    def expression(self, least=OR, depth=2, row=""):
        level, node = self._operation(depth, row)
        return ["(", node, ")"] if level < least else either(node, node, ["(", node, ")"])

    def _operation(self, depth, row):
        def operand(least=OR):
            return self.expression(least, depth - 1, row)

        match self.one(*range(16 if depth else 3)):
            case 0 | 1:
                return ATOM, self.column(row)
            case 2:
                return ATOM, exactly(self.one(*LITERALS))
            case 3:
                return NOT, ["NOT", operand(NOT)]
            case 4:
                return UNARY, [self.one("-", "+", "~"), operand(UNARY)]
            case 5:
                return COLLATE, [operand(COLLATE), "COLLATE", label("nocase")]
            case 6:
                return EQUALITY, [operand(EQUALITY), either("NOTNULL", "NOT NULL", "IS NOT NULL")]
            case 7:
                bounds = [operand(COMPARISON), "AND", operand(COMPARISON)]
                return EQUALITY, [operand(EQUALITY), "BETWEEN", bounds]
            case 8:
                return EQUALITY, [operand(EQUALITY), "IN (", operand(), ",", operand(), ")"]
            case 9:
                return ATOM, ["CASE WHEN", operand(), "THEN", operand(), "ELSE 1 END"]
            case 10:
                return ATOM, [name("ifnull"), "(", operand(), ",", operand(), ")"]
            case 11:
                target = self.one(*TYPES[1:])
                target = exactly(target) if self.is_indexing else target
                return ATOM, ["CAST (", operand(), "AS", target, ")"]
        level, operator = self.one(*BINARY)
        return level, [operand(level), operator, operand(level + 1)]

    def table(self):
        """Each constraint that could stand on a column or on the table is spelled both ways."""
        columns, moved, kept = [], [], []
        for number, called in enumerate(self.names):
            default = exactly(self.one(*LITERALS))
            traits = [
                self.maybe(["NOT NULL", self.one(*CONFLICTS)]),
                self.maybe(["DEFAULT", either(default, ["(", default, ")"])]),
                self.one(optional("COLLATE BINARY"), ["COLLATE", label("nocase")]),
            ]
            inline, apart = self._constraint(called, number)
            columns.append([label(called), self.one(*TYPES)])
            kept.append([columns[-1], any_order([*traits, inline])])
            columns[-1] = [columns[-1], any_order(traits)]
            moved += [apart] if apart else []
        formula = [optional("GENERATED ALWAYS"), "AS (", self.expression(), ")"]
        generated = self.maybe([", made INT", formula, self.one(optional("VIRTUAL"), "STORED")])
        apart = [listed(columns), generated, moved and [",", any_order(moved, ",")]]
        return [create("TABLE", "t"), "(", either([listed(kept), generated], apart), ")"]

    def _constraint(self, called, number):
        on = ["(", label(called), ")"]
        match self.one("none", "unique", "check", "reference", "key" if number == 0 else "none"):
            case "unique":
                return "UNIQUE", ["UNIQUE", on]
            case "key":
                return ["PRIMARY KEY", ASCENDING], ["PRIMARY KEY", on]
            case "check":
                check = ["CHECK (", self.expression(), ")"]
                return check, check
            case "reference":
                target = ["REFERENCES", label("p"), optional("( id )"), self.action]
                return target, ["FOREIGN KEY", on, target]
        return [], []

    def index(self):
        self.is_indexing = True
        term = self.one(label(self.names[0]), [self.column(), "+", self.expression(PRODUCT)])
        terms = [term, self.one(ASCENDING, "DESC"), self.maybe([",", self.column()])]
        kind = [self.maybe("UNIQUE"), "INDEX"]
        where = self.maybe(["WHERE", self.expression()])
        self.is_indexing = False
        return [create(kind, "i"), "ON", label("t"), "(", terms, ")", where]

    def ordering(self):
        up, down = [ASCENDING, optional("NULLS FIRST")], ["DESC", optional("NULLS LAST")]
        return ["ORDER BY", self.column(), self.one(up, down, "NULLS LAST", "DESC NULLS FIRST")]

    def view(self):
        window = ["( PARTITION BY", self.expression(), self.ordering(), ")"]
        text = either(exactly("'Word'"), exactly('"Word"'))
        result = self.one(self.expression(), text, "count ( * ) OVER w", ["rank ( ) OVER", window])
        source = [optional("main ."), label("t")]
        join = self.one([optional("INNER"), "JOIN"], ["LEFT", optional("OUTER"), "JOIN"])
        query = [
            ["SELECT", self.one(optional("ALL"), "DISTINCT"), result, optional("AS"), label("r")],
            ["FROM", source, self.maybe([join, label("p"), "ON id =", self.expression(SUM)])],
            self.maybe(["WHERE", self.expression()]),
            ["WINDOW w AS", window],
            self.maybe([self.ordering(), self.maybe(either("LIMIT 1 , 3", "LIMIT 3 OFFSET 1"))]),
        ]
        cte = ["WITH", optional("RECURSIVE"), label("c"), "(", label("s"), ") AS (", query, ")"]
        outer = [cte, "SELECT", name("s"), "FROM", label("c"), self.maybe("UNION ALL VALUES ( 1 )")]
        return [create("VIEW", "v"), "AS", self.one(query, outer)]

    def trigger(self):
        value = self.expression(row="new")
        row = ["INTO", label("log"), "( m ,", label("n"), ") VALUES (", value, ", 1 )"]
        change = ["SET", label("n"), "=", name("n"), "+", self.expression(PRODUCT, row="new")]
        message = either(exactly("'No'"), exactly('"No"'))
        statements = [
            [either("REPLACE", "INSERT OR REPLACE"), row],
            ["INSERT", row, "ON CONFLICT (", name("m"), ") DO UPDATE", change],
            ["UPDATE", label("log"), change],
            ["SELECT RAISE ( ABORT ,", message, ") WHERE", value],
        ]
        watched = ["UPDATE OF", any_order([label(called) for called in self.names[:2]], ",")]
        return [
            [create("TRIGGER", "g"), self.one(optional("BEFORE"), "AFTER")],
            [self.one("INSERT", watched), "ON", label("t"), optional("FOR EACH ROW")],
            self.maybe(["WHEN", self.expression(row="new")]),
            ["BEGIN", self.one(*statements), ";", self.maybe([self.one(*statements), ";"]), "END"],
        ]


@st.composite
def schemas(draw):
    build = Builder(draw)
    tables = [build.table(), "CREATE TABLE p ( id INTEGER PRIMARY KEY )"]
    tables.append("CREATE TABLE log ( m UNIQUE , n )")
    rest = [make() for make in (build.index, build.view, build.trigger) if build.one(1, 1, 0)]
    return [any_order(tables, ";"), ";", any_order(rest, ";"), ";"]
