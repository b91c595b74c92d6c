"""Who may read and write the header table, and who is sent its rows."""

from __future__ import annotations

from collections.abc import Iterator

from layout.engines.postgres import errors
from layout.engines.postgres.session import PostgresSession
from layout.model.errors import StoreUnavailableError, WrongStoreError, unavailable
from layout.model.header import TABLE

# Each role that has been granted something on our table, as default privileges do. An API role is
# one that no login uses as its own, so whoever acts as it may have no way to read the catalogs.
_GRANTEES = """
SELECT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
       bool_or(privilege_type <> 'SELECT'),
       grantee <> nspowner AND bool_or(privilege_type = 'TRUNCATE'),
       grantee = nspowner OR grantee <> 0 AND grantee IN (
           SELECT grantee FROM aclexplode(nspacl) WHERE privilege_type = 'CREATE'),
       grantee <> 0 AND NOT EXISTS (
           SELECT FROM pg_catalog.pg_roles r WHERE rolcanlogin AND CASE
               WHEN r.oid = grantee THEN true
               WHEN grantee = 0 OR pg_has_role(r.oid, relowner, 'USAGE') THEN false
               ELSE pg_has_role(r.oid, grantee, 'USAGE') END)
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace,
     aclexplode(relacl)
WHERE c.oid = to_regclass(%s) AND grantee <> relowner AND pg_has_role(relowner, 'USAGE')
GROUP BY grantee, relowner, nspowner, nspacl ORDER BY 1
"""
_LOGINS = """
SELECT quote_ident(rolname) FROM pg_catalog.pg_roles r, pg_catalog.pg_class c
WHERE c.oid = to_regclass(%s) AND rolcanlogin AND NOT pg_has_role(r.oid, relowner, 'USAGE')
  AND has_database_privilege(r.oid, current_database(), 'CONNECT')
  AND has_schema_privilege(r.oid, relnamespace, 'USAGE') ORDER BY 1
"""
# `protect` would take a grant away again from a role that cannot log in.
_UNREADABLE = """
SELECT CASE WHEN rolcanlogin THEN quote_ident(rolname) ELSE 'PUBLIC' END FROM pg_catalog.pg_roles
WHERE rolname = current_user AND NOT has_table_privilege(to_regclass(%s), 'SELECT')
"""
_HAS_ROW_SECURITY = "SELECT pg_catalog.row_security_active(pg_catalog.to_regclass(%s))"
_UNWRITABLE = """
SELECT quote_ident(current_user), relowner::regrole::text, relnamespace::regnamespace::text
FROM pg_catalog.pg_class c WHERE c.oid = to_regclass(%s) AND NOT (
    has_table_privilege(c.oid, 'INSERT') AND has_table_privilege(c.oid, 'UPDATE'))
AND has_schema_privilege(relnamespace, 'CREATE')
"""
_OF_ALL_TABLES = "SELECT pubname::text FROM pg_catalog.pg_publication WHERE puballtables"
_OF_THE_SCHEMA = """
SELECT pubname::text FROM pg_catalog.pg_publication p
JOIN pg_catalog.pg_publication_namespace ON pnpubid = p.oid
WHERE pnnspid = to_regnamespace(quote_ident(%s))
"""


def protect(session: PostgresSession) -> None:
    for sql in list(_protections(session)):
        session.run(sql)


def is_exposed(session: PostgresSession) -> bool:
    """Whether `protect` has anything to take back."""
    with session.transaction(keep=False):
        return any(_protections(session))


def _protections(session: PostgresSession) -> Iterator[str]:
    """Row security would hide the rows too, but pg_dump refuses a table that has it."""
    table, has_api = session.header_table, False
    for role, may_write, has_all, may_create, is_for_api in session.run(_GRANTEES, [table]):
        # An API role may have been given ALL on the schema and on its tables without a thought.
        is_trusted = may_create and not (is_for_api and has_all)
        if is_trusted or not (may_write or is_for_api):
            continue
        yield f"REVOKE ALL ON {table} FROM {role} CASCADE"
        if is_for_api:
            has_api = True
        else:
            yield f"GRANT SELECT ON {table} TO {role}"
    if has_api:
        yield f"REVOKE ALL ON {table} FROM PUBLIC"
        if logins := [role for (role,) in session.run(_LOGINS, [table])]:
            yield f"GRANT SELECT ON {table} TO {', '.join(logins)}"


def require_readable(session: PostgresSession, error: BaseException) -> None:
    """After reading the table has failed."""
    if session.code_of(error) != errors.DENIED:
        return
    for (role,) in session.run(_UNREADABLE, [session.header_table]):
        raise StoreUnavailableError.about(
            session.label,
            f"unavailable: permission denied for table {TABLE}. Have its owner run this:"
            f"\n\nGRANT SELECT ON {session.header_table} TO {role};",
        )


def require_all_rows(session: PostgresSession) -> None:
    if session.had_header and session.value(_HAS_ROW_SECURITY, [session.header_table]):
        raise unavailable(
            session.label,
            f"row security on {TABLE} hides it from this role. Connect as another, or "
            f"run ALTER TABLE {TABLE} DISABLE ROW LEVEL SECURITY.",
        )


def require_writable(session: PostgresSession) -> None:
    """Another role may have made the table. `protect` takes the grant away again from a role that
    has not itself been given CREATE on the schema."""
    table = session.header_table
    for role, owner, schema in session.run(_UNWRITABLE, [table]):
        raise StoreUnavailableError.about(
            session.label,
            f"unavailable: {TABLE} belongs to role {owner}, and {role} may not write to it. The "
            "store was not changed. Give this layout a schema of its own, or have the owners of "
            f"the schema and the table run this, which lets {role} write every layout's header:"
            f"\n\nGRANT CREATE ON SCHEMA {schema} TO {role};"
            f"\nGRANT INSERT, UPDATE, DELETE ON {table} TO {role};",
        )


def require_unpublished(session: PostgresSession) -> None:
    """A subscriber stops at the first row of a table that it lacks."""
    if not session.is_store or session.has_header():
        return
    found = session.run(_OF_ALL_TABLES)
    if session.major >= 15:
        found += session.run(_OF_THE_SCHEMA, [session.schema])
    if found:
        script = "".join(f"{sql.format(session.header_table)};\n" for sql in session.create_header)
        raise WrongStoreError.about(
            session.label,
            f'publication "{found[0][0]}" would send the new table {TABLE} to its subscribers, and '
            "one that lacks it would stop. The store was not changed. Run this on each subscriber "
            f"and then here, refresh the subscriptions, and try again:\n\n{script.rstrip()}",
        )
