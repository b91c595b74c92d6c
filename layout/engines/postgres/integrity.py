"""Looking for rows that break a foreign key, as a load with triggers switched off can leave."""

from layout.engines.postgres.session import Session
from layout.text import plural

_KEYS = """
SELECT format('foreign key %%I of table %%s has no parent', conname, conrelid::regclass),
       format('SELECT count(*) FROM %%s%%s c WHERE %%s '
              'AND NOT EXISTS (SELECT FROM %%s p WHERE %%s)',
              (SELECT 'ONLY ' FROM pg_class WHERE oid = conrelid AND relkind = 'r'),
              conrelid::regclass, string_agg(format('c.%%I IS NOT NULL', c.attname), ' AND '),
              confrelid::regclass,
              string_agg(format('p.%%I OPERATOR(%%s.%%s) c.%%I', p.attname,
                                oprnamespace::regnamespace, oprname, c.attname), ' AND '))
FROM pg_constraint, unnest(conkey, confkey, conpfeqop) k (child, parent, operator),
     pg_attribute c, pg_attribute p, pg_operator o
WHERE contype = 'f' AND convalidated AND conparentid = 0
  AND connamespace = to_regnamespace(quote_ident(%s)) AND o.oid = operator
  AND (c.attrelid, c.attnum, p.attrelid, p.attnum) = (conrelid, child, confrelid, parent)
GROUP BY conname, conrelid, confrelid
HAVING bool_and(oprname = '=') ORDER BY 1
"""


def orphans(session: Session) -> list[str]:
    with session.transaction(keep=False):
        session.configure({"row_security": "off"})  # an error, rather than parents out of sight
        keys = session.run(_KEYS, [session.schema])
        counts = [(words, session.value(query)) for words, query in keys]
    return [f"{words} ({plural(count, 'row')})" for words, count in counts if count]
