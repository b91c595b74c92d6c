"""MySQL and MariaDB. A store is one database."""

from layout.engines import Engine

ENGINE = Engine(
    "mysql",
    "MySQL or MariaDB",
    is_server=True,
    transactional_ddl=False,
    abilities=("databases", "rehearsal", "announcements"),
    instead={
        "backup": "Take one with mysqldump or mariadb-dump, then upgrade without it.",
        "rebuild": "On MySQL and MariaDB, use ALTER TABLE.",
    },
)
