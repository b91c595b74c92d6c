"""A layout with every kind of object, and with expressions that a restore respells."""

from layout import Layout

SHOP = r"""
CREATE TYPE mood AS ENUM ('calm', 'it''s busy');
CREATE TYPE pair AS (low integer, label text COLLATE "C");
CREATE TYPE span AS RANGE (subtype = float8, subtype_diff = float8mi);
CREATE DOMAIN code AS varchar(8) NOT NULL DEFAULT 'a' CHECK (VALUE IN ('a', 'b'));
CREATE SEQUENCE tickets AS integer START 5 INCREMENT 2 CYCLE;
CREATE FUNCTION twice(n integer) RETURNS integer IMMUTABLE LANGUAGE sql RETURN n * 2;
CREATE TABLE customers (
    id bigint GENERATED ALWAYS AS IDENTITY (START 10) PRIMARY KEY,
    "Full Name" text COLLATE "POSIX" NOT NULL UNIQUE,
    "order" integer DEFAULT nextval('tickets'),
    state varchar(10) DEFAULT 'new' CHECK (state IN ('new', 'old')),
    region char(2) CHECK (region NOT IN ('xx', 'yy')),
    age integer CHECK (age BETWEEN 0 AND 150 AND age <> 13),
    height integer CHECK (height NOT BETWEEN 1 AND 9 OR height IS NULL),
    doubled integer GENERATED ALWAYS AS (twice(age)) STORED,
    feeling mood[] DEFAULT '{calm}',
    kind code,
    since timestamptz DEFAULT '2020-03-04 05:06:07+02',
    born date DEFAULT '2001-02-03',
    grace interval DEFAULT '1 day 2 hours',
    ratio float8 DEFAULT '0.1234567890123456789',
    price numeric(8, 2) DEFAULT -1 CHECK (price IN (-1, 2.5) OR price > 3),
    salt bytea DEFAULT '\x00ff',
    path text DEFAULT 'a\b' CHECK (path LIKE '%\\%' OR path SIMILAR TO 'a+'),
    seen timestamp DEFAULT current_timestamp,
    extras jsonb DEFAULT '{"a": 1}',
    CHECK ((age, height) <> (1, 2) AND (age, height) = (age, height) AND age IS DISTINCT FROM 7),
    CHECK (state::text = ANY (ARRAY['new', 'old']) AND lower(state) IN (state, 'x'))
);
CREATE UNLOGGED TABLE visits (id serial, during span, EXCLUDE USING gist (during WITH &&));
CREATE TABLE orders (
    id integer NOT NULL,
    customer bigint REFERENCES customers ON DELETE CASCADE DEFERRABLE INITIALLY DEFERRED,
    state varchar(10) CHECK (state IN ('a', 'b')),
    placed date NOT NULL,
    PRIMARY KEY (id, placed)
) PARTITION BY RANGE (placed);
CREATE TABLE orders_old PARTITION OF orders FOR VALUES FROM (MINVALUE) TO ('2020-01-01');
CREATE TABLE orders_new PARTITION OF orders DEFAULT;
CREATE TABLE lines (id integer, placed date, FOREIGN KEY (id, placed) REFERENCES orders);
CREATE TABLE gift_lines (note text) INHERITS (lines);
ALTER TABLE gift_lines ADD CONSTRAINT short CHECK (length(note) < 9) NOT VALID;
CREATE INDEX orders_by_customer ON orders (customer DESC NULLS LAST) INCLUDE (state);
CREATE UNIQUE INDEX live ON customers (lower("Full Name")) WHERE state IN ('new', 'old');
CREATE INDEX aged ON customers ((age BETWEEN 1 AND 2 AND height > 0), path text_pattern_ops);
CREATE VIEW adults WITH (security_barrier) AS
    SELECT id, state FROM customers WHERE age BETWEEN 18 AND 99 AND state IN ('new', 'old');
CREATE VIEW a_summary AS
    SELECT c.state, count(*) AS n, rank() OVER (ORDER BY c.state) FROM adults c
    WHERE EXISTS (SELECT 'x', 1 FROM orders o WHERE o.customer = c.id)
    GROUP BY c.state ORDER BY c.state LIMIT 5;
CREATE VIEW sources AS
    SELECT id, 'customer' AS source, state, NULL::integer AS n FROM customers
    UNION ALL SELECT id, 'order', NULL, 1 + 1 FROM orders;
CREATE VIEW joined AS
    WITH recent AS (SELECT id, customer FROM orders WHERE placed > current_date - 7)
    SELECT customers.id, extract(year FROM born) AS year, trim(path) AS path,
           since AT TIME ZONE 'UTC' AS utc, CASE state WHEN 'new' THEN 1 END AS is_new
    FROM customers JOIN recent ON recent.customer = customers.id;
CREATE MATERIALIZED VIEW ages AS SELECT DISTINCT age FROM customers;
CREATE UNIQUE INDEX one_age ON ages (age);
CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql SET work_mem = '8MB' AS $body$
BEGIN
    NEW.state := coalesce(NEW.state, $$a;b$$);  -- don't split here;
    RETURN NEW;
END $body$;
CREATE FUNCTION eldest(at_least integer DEFAULT 1) RETURNS SETOF customers LANGUAGE sql
BEGIN ATOMIC
    SELECT CASE WHEN true THEN 1 END;
    SELECT * FROM customers WHERE age BETWEEN at_least AND 200 AND state IN ('old', 'x');
END;
CREATE PROCEDURE forget(who bigint) LANGUAGE sql AS 'DELETE FROM customers WHERE id = who';
CREATE TRIGGER touched BEFORE UPDATE OF age ON customers FOR EACH ROW
    WHEN (NEW.state IN ('new', 'old')) EXECUTE FUNCTION touch();
CREATE TRIGGER touched BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION touch();
ALTER TABLE customers ENABLE ALWAYS TRIGGER touched;
CREATE RULE keep AS ON DELETE TO visits DO INSTEAD NOTHING;
ALTER TABLE customers ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON customers FOR UPDATE
    USING (state IN ('new', 'old') AND id IN (SELECT customer FROM orders)) WITH CHECK (age > 0);
INSERT INTO customers ("Full Name", age) VALUES ('Ada', 36);
INSERT INTO orders VALUES (1, 10, 'a', '2021-01-01');
"""


def shop(more="", **keys):
    return Layout(SHOP + more, **keys)
