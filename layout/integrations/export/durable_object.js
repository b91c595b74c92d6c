const HEADER = "_layout_header";
const WANTED = LAYOUT.header;
const TITLE = `layout "${WANTED.name}" version ${WANTED.layout_version}`;
const HOSTS = /^(?:_cf_|__miniflare|_litestream_|android_metadata$)/;
const INTERNAL = /^(?:sqlite_|_layout_header$|d1_migrations$)/;
const RESTORE = "Restore the object to a point in time before that.";
const ADOPT = "then call ensureLayout(storage, { adopt: true }).";
const WAYS_OUT = {
  drift: "If the statements changed, make that change before ensureLayout(). If not, undo it.",
  "bad-header": RESTORE,
  unfinished: RESTORE,
  older: `Migrate it yourself until it matches, and ${ADOPT}`,
  "record-format": `Raise \`version\`, rewrite the records yourself, and ${ADOPT}`,
  newer: "Use the release that wrote it, or a later one.",
  "header-format": "Export this module with a newer release of ensure-layout.",
  foreign: "Check that this is the right class of object.",
  unversioned: `If it is this application's, make its text and the statements' match, and ${ADOPT}`,
};

/**
 * Initialise an empty object, accept one that matches, and throw for any other.
 * The error has `verdict`, `reason` and `differences`, and the object is then unchanged.
 *
 * @param {DurableObjectStorage} storage
 * @param {{adopt?: boolean}} [options] `adopt` also stamps an object that matches, but has no
 *   header or an older one.
 * @returns {{created: boolean}}
 */
export function ensureLayout(storage, { adopt = false } = {}) {
  if (!storage?.transactionSync) throw new TypeError("ensureLayout() takes ctx.storage");
  const run = (sql, ...parameters) => storage.sql.exec(sql, ...parameters).toArray();
  return storage.transactionSync(() => {
    const headers = readHeaders(run);
    const header = headers.find((each) => each.name === WANTED.name);
    for (const other of headers.filter((each) => each !== header && !isApart(each))) {
      if (header) fail("bad-header", `its header conflicts with that of "${other.name}"`);
      fail("foreign", `it belongs to layout "${other.name}", not "${WANTED.name}"`);
    }
    const found = ownedObjects(run);
    const retired = LAYOUT.retired.filter(([name]) => holds(run, name));
    const created = !header && !found.size && !retired.length;
    if (created) initialise(run);
    const marker = readMarker(storage);
    const flaws = created ? [] : differences(found, header?.details.made);
    const isAdopted = adopt && !flaws.length && !retired.length && isBehind(header, marker);
    judge(created || isAdopted ? stamp(run) : header, marker, retired, flaws);
    return { created };
  });
}

/** Whether the header is missing or older, and `version_query` has nothing against this version. */
function isBehind(header, marker) {
  const isOlder = header?.state === "ready" && header.layout_version < WANTED.layout_version;
  return (!header || isOlder) && (!marker?.version || marker.version === WANTED.layout_version);
}

function initialise(run) {
  for (const { name } of run("SELECT name FROM sqlite_master")) {
    if (LAYOUT.touched.includes(fold(name))) {
      fail("foreign", `it already has ${name}, which the statements would change`);
    }
  }
  for (const sql of LAYOUT.statements) run(sql);
}

function stamp(run) {
  const found = ownedObjects(run);
  // With this record, a release that spells the same layout anew can recognise the object.
  const made = { meanings: LAYOUT.meanings, texts: [...found.values()].map(({ sql }) => sql) };
  const flaws = differences(found, made);
  if (flaws.length) fail("drift", "the statements make other objects in this runtime", flaws);
  const owns = WANTED.owns && JSON.stringify(WANTED.owns);
  const row = { ...WANTED, owns, details: JSON.stringify({ ...WANTED.details, made }) };
  const [columns, values] = [Object.keys(row), Object.values(row)];
  run(LAYOUT.createHeader);
  run(`REPLACE INTO ${HEADER} (${columns}) VALUES (${values.map(() => "?")})`, ...values);
  return row;
}

function judge(header, marker, retired, found) {
  const refuse = (reason, summary, wayOut) => fail(reason, summary, found, wayOut);
  const ours = WANTED.layout_version;
  const version = header?.layout_version ?? marker?.version ?? ours;
  const format = header?.record_format ?? marker?.format ?? WANTED.record_format;
  if (header && header.state !== "ready") refuse("unfinished", `its state is "${header.state}"`);
  if (marker?.version && (marker.version !== version || (marker.format ?? format) !== format)) {
    const wayOut = `If your migration raised the latter, ${ADOPT} If not, undo that change.`;
    refuse("bad-header", "its header and version_query disagree", wayOut);
  }
  if (version > ours && (ours < (header?.compatible_from ?? version) || found.length)) {
    refuse("newer", `it is version ${version}, newer than ${TITLE}`);
  }
  for (const [name, wayOut] of retired) refuse("retired", `it still has ${name}`, wayOut);
  if (version < ours) refuse("older", `it is version ${version}, older than ${TITLE}`);
  if (format !== WANTED.record_format) {
    refuse("record-format", `its records are "${format}"; ${TITLE} has "${WANTED.record_format}"`);
  }
  if (!header) refuse("unversioned", `it has objects, but no header for ${TITLE}`);
  if (found.length) refuse("drift", `it differs from ${TITLE}`);
  if (marker?.error) throw marker.error;
}

function fail(reason, summary, differences = [], wayOut = WAYS_OUT[reason]) {
  const verdict = reason === "drift" || reason === "bad-header" ? "corrupt" : "incompatible";
  const lines = differences.map(({ kind, type, name }) => `  ${kind}: ${type} ${name}`);
  const message = [`${verdict}: ${summary}`, ...lines, `The object was not changed. ${wayOut}`];
  const facts = { name: "LayoutError", verdict, reason, differences };
  throw Object.assign(new Error(message.join("\n")), facts);
}

function differences(found, made) {
  // One object's meaning can depend on another's, so the layout must have kept them all.
  const meanings = new Set(LAYOUT.meanings);
  const isAsMade = Array.isArray(made?.texts) && made.meanings?.every?.((m) => meanings.has(m));
  const vouched = new Set(isAsMade ? made.texts : []);
  const rest = new Map(found);
  const listed = [];
  const expect = (type, name, texts) => {
    const actual = rest.get(label({ type, name }))?.sql ?? null;
    rest.delete(label({ type, name }));
    if (actual !== null && (!texts || texts.includes(actual) || vouched.has(actual))) return;
    const kind = actual === null ? "missing" : "changed";
    listed.push({ kind, type, name, expected: texts?.[0] ?? null, actual });
  };
  for (const { type, name, texts, shadows } of LAYOUT.objects) {
    expect(type, name, texts);
    for (const shadow of shadows) expect("table", shadow, null); // its module spells it
  }
  for (const { type, name, sql } of rest.values()) {
    listed.push({ kind: "extra", type, name, expected: null, actual: sql });
  }
  return listed;
}

/** The objects that the layout claims and does not ignore, by their labels. */
function ownedObjects(run) {
  const shadows = LAYOUT.objects.flatMap((o) => o.shadows.map((name) => `table ${name}`));
  const declared = new Set([...LAYOUT.objects.map(label), ...shadows]);
  const isOwned = (object) => {
    const table = fold(object.tbl_name);
    if (declared.has(label(object))) return true;
    if (object.type === "table" && INTERNAL.test(table)) return false;
    if (object.type !== "view" && HOSTS.test(table)) return false;
    if (matches(LAYOUT.ignore, object.name) || matches(LAYOUT.ignore, table)) return false;
    const isOnOurs = declared.has(`table ${table}`) || declared.has(`view ${table}`);
    return !WANTED.owns || isOnOurs || matches(WANTED.owns, table);
  };
  const all = run("SELECT type, name, tbl_name, sql FROM sqlite_master WHERE sql IS NOT NULL");
  return new Map(all.filter(isOwned).map((object) => [label(object), object]));
}

function readHeaders(run) {
  const kind = kindOf(run, HEADER);
  if (!kind) return [];
  if (kind !== "table") fail("bad-header", `${HEADER} is not a table`);
  const headers = run(`SELECT * FROM ${HEADER}`).map(decoded);
  if (new Set(headers.map(({ name }) => name)).size < headers.length) {
    fail("bad-header", "the header has two rows for one layout");
  }
  return headers;
}

function decoded(row) {
  const isVersion = (value) => Number.isInteger(value) && value >= 1;
  const isText = (value) => typeof value === "string";
  const isTexts = (value) => Array.isArray(value) && value.every(isText);
  if (isVersion(row.header_format) && row.header_format > WANTED.header_format) {
    fail("header-format", `its header has format ${row.header_format}`);
  }
  const [owns, details] = [row.owns, row.details].map(parsed);
  const isSound =
    [row.header_format, row.layout_version].every(isVersion) &&
    [row.name, row.record_format, row.state].every(isText) &&
    (row.compatible_from === null || isVersion(row.compatible_from)) &&
    (row.owns === null || isTexts(owns)) &&
    details instanceof Object &&
    !Array.isArray(details) &&
    isTexts(details.declared ?? []);
  if (!isSound) fail("bad-header", "its header cannot be read");
  return { ...row, owns, details };
}

function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}

/** Two layouts share an object only if nothing can belong to both. */
function isApart(other) {
  const named = (header) => header.details.declared ?? [];
  const relations = (header) => named(header).filter((each) => /^(?:table|view) /.test(each));
  const reaches = (a, b) => relations(a).some((each) => matches(b.owns, each.replace(/^\w+ /, "")));
  return (
    WANTED.owns &&
    other.owns &&
    !WANTED.owns.some((ours) => other.owns.some((theirs) => meet(fold(ours), fold(theirs)))) &&
    !named(WANTED).some((each) => named(other).includes(each)) &&
    !reaches(WANTED, other) &&
    !reaches(other, WANTED)
  );
}

/** What `version_query` says, if anything. Its error counts only if nothing else is wrong. */
function readMarker(storage) {
  if (!LAYOUT.versionQuery) return null;
  try {
    const [[version, format] = []] = [...storage.sql.exec(LAYOUT.versionQuery).raw()];
    if (version == null || /^\s*0+\s*$/.test(version)) return null;
    if (!/^\s*\d+\s*$/.test(version)) fail("bad-header", "version_query gives no version");
    return { version: Number(version), format: format == null ? null : String(format) };
  } catch (error) {
    if (error.verdict) throw error;
    return error.message.includes("no such table") ? null : { error };
  }
}

/** Whether there is a table, a view or a table.column of this name. */
function holds(run, name) {
  const [, table, column] = /^(.+)\.([^.]*)$/s.exec(name) ?? [];
  const query = "SELECT 1 FROM pragma_table_xinfo(?) WHERE name = ? COLLATE NOCASE";
  return kindOf(run, name) || (table && run(query, table, column).length > 0);
}

function kindOf(run, name) {
  const query = "SELECT type FROM sqlite_master WHERE name = ? COLLATE NOCASE AND type <> 'trigger'";
  return run(query, name)[0]?.type;
}

function matches(patterns, name) {
  const piece = (mark) => (mark === "*" ? ".*" : mark === "?" ? "." : `\\${mark}`);
  const source = (pattern) => fold(pattern).replace(/[$()*+.?[\\\]^{|}]/g, piece);
  return patterns.some((pattern) => new RegExp(`^${source(pattern)}$`, "su").test(fold(name)));
}

/** Whether some name fits both patterns. */
function meet(a, b) {
  if (a[0] === "*") return meet(a.slice(1), b) || (b !== "" && meet(a, b.slice(1)));
  if (b[0] === "*") return meet(b, a);
  if (a === "" || b === "") return a === b;
  return (a[0] === b[0] || a[0] === "?" || b[0] === "?") && meet(a.slice(1), b.slice(1));
}

function label({ type, name }) {
  return `${type} ${fold(name)}`;
}

/** SQLite takes only the ASCII letters for the same in either case. */
function fold(name) {
  return name.replace(/[A-Z]/g, (letter) => letter.toLowerCase());
}
