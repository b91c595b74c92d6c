"""A layout with one of everything, and ways to look at and to interrupt what is done with it."""

import json
import shutil
import subprocess
from contextlib import contextmanager

import pymysql

from layout import Layout
from layout.engines.base import Options
from layout.engines.mysql import lock
from layout.engines.mysql.secrecy import entries
from layout.engines.mysql.steps.edit import Edits
from layout.source.files import Script
from layout.sql import reader
from layout.sql.dialects import MYSQL
from layout.store import connect
from layout.store.journal import Journal
from tests.servers import find_program

SHOP = """
CREATE TABLE customers (
    id INT NOT NULL AUTO_INCREMENT PRIMARY KEY,
    name VARCHAR(40) NOT NULL DEFAULT 'Zoë',
    state VARCHAR(8) NOT NULL DEFAULT 'new' CHECK (state IN ('new', 'fermé')),
    since TIMESTAMP NULL DEFAULT '2020-01-01 00:00:00',
    token VARBINARY(4) DEFAULT 0xFF00,
    code CHAR(2) CHARACTER SET latin1,
    UNIQUE KEY one_name (name)
) DEFAULT CHARSET=utf8mb4;
INSERT INTO customers (name) VALUES ('Ann'), ('Bob');
SET @ann = LAST_INSERT_ID();
SET foreign_key_checks = 0;
CREATE TABLE orders (
    id INT NOT NULL AUTO_INCREMENT PRIMARY KEY,
    customer INT NOT NULL,
    shelf INT,
    total DECIMAL(8, 2),
    doubled DECIMAL(9, 2) AS (total * 2) STORED,
    FOREIGN KEY (customer) REFERENCES customers (id) ON DELETE CASCADE,
    FOREIGN KEY (shelf) REFERENCES shelves (id)
);
CREATE TABLE shelves (id INT PRIMARY KEY);
SET foreign_key_checks = 1;
CREATE TABLE log (line VARCHAR(20)) ENGINE=MyISAM;
INSERT INTO log VALUES ('opened');
ALTER TABLE orders ADD INDEX (total);
CREATE FUNCTION label(n INT) RETURNS VARCHAR(20) DETERMINISTIC RETURN CONCAT('n°', n);
CREATE VIEW big AS SELECT label(o.id) AS label, c.name
    FROM orders o JOIN customers c ON c.id = o.customer WHERE o.total > 100 AND c.state <> 'x';
CREATE VIEW a_few AS SELECT name FROM big LIMIT 3;
DELIMITER //
CREATE TRIGGER rounded BEFORE INSERT ON orders FOR EACH ROW
BEGIN
    -- whole units; nothing smaller
    SET NEW.total = ROUND(NEW.total);
END//
CREATE PROCEDURE forget(who INT) BEGIN DELETE FROM customers WHERE id = who; END//
DELIMITER ;
INSERT INTO orders (customer, total) VALUES (@ann, 1.2);
"""
SEEDS = [[(1, "Ann"), (2, "Bob")], [(1, 1, 1)], [("opened",)]]


def shop(more="", **keys):
    return Layout(SHOP + more, **keys)


def seeds(site):
    queries = "id, name FROM customers", "id, customer, total FROM orders", "line FROM log"
    return [site.run(f"SELECT {query} ORDER BY 1") for query in queries]


def tables(site):
    return {name for (name,) in site.run("SHOW TABLES")}


def database(site):
    return site.run("SELECT DATABASE()")[0][0]


def title(difference):
    return str(difference._replace(location=None)).splitlines()[0]


@contextmanager
def global_setting(server, name, value):
    ((before,),) = server.run(f"SELECT @@GLOBAL.{name}")
    server.run(f"SET GLOBAL {name} = {value!r}")
    try:
        yield
    finally:
        server.run(f"SET GLOBAL {name} = {before!r}")


class Killed(BaseException):
    pass


@contextmanager
def killed_after(connection, writes):
    """Cut the connection once the server has run so many statements that could change a store."""
    query, left = connection.query, writes

    def counting(sql, *arguments):
        nonlocal left
        if not connection.open:
            raise pymysql.InterfaceError(0, "")
        result = query(sql, *arguments)
        left -= sql.startswith(("CREATE", "ALTER", "DROP", "INSERT", "UPDATE t", "COMMIT"))
        if not left:
            connection._force_close()
            raise Killed
        return result

    connection.query = counting
    try:
        yield connection
    finally:
        connection._force_close()


@contextmanager
def editing(url, **options):
    """The engine's own Edits under the lock, and a function that runs one statement through it."""
    with connect(url, None, Options(**options)) as db, edits_of(db) as both:
        yield both


@contextmanager
def edits_of(db):
    session = db.session
    with lock.exclusive(session, True) as commits, Journal(session, commits) as session.journal:
        edits = Edits(session)

        def run(sql):
            (statement,) = reader.read(Script("step", sql), MYSQL)
            return edits.run(edits.admitted(statement), ()).fetchall()

        yield edits, run


def open_header(site, layout):
    """Write its renderings in the open, as earlier releases did."""
    with connect(site.url, layout, Options()) as db, db.reading():
        found = [entries.opened(db.session, each) for each in db.reader.evidence(layout).entries]
    literal = pymysql.converters.escape_str(json.dumps(found))
    site.run(
        "UPDATE _layout_header SET details = "
        f"JSON_SET(details, '$.renderings', JSON_EXTRACT({literal}, '$'), '$.comparison', 2)"
    )


def client(server, tool, *arguments, script=None):
    name = tool if server.flavour == "mysql" else {"mysql": "mariadb"}.get(tool, "mariadb-dump")
    program = shutil.which(name, path=server.programs) or find_program(
        name, [server.programs.parent / "bin"], "the client"
    )
    options = ["--no-defaults", "--user=root", f"--socket={server.socket}"]
    options += ["--set-gtid-purged=OFF"] * (name == "mysqldump")  # it goes into the same server
    command = [program, *options, "--default-character-set=utf8mb4", *arguments]
    return subprocess.run(command, input=script, capture_output=True, check=True).stdout
