"""URLs: telling them from paths, splitting them, and showing only their harmless parts."""

import os
import re
from collections.abc import Container

ESCAPE = "In a password or an option's value, write @ as %40, / as %2F, & as %26 and % as %25."
_HIDDEN = "***"

# Where the user and password end, which is what the readers of a URL disagree about.
TO_LAST_AT = r"[^:/?]*(?::.*)?"  # a password may hold an @, a / or a ? that is not escaped
TO_FIRST_AT = r"[^@/]*"  # as libpq has it: a password may hold a ?, but no @ or /

# The patterns are compiled on first use, which the usual open of a file never comes to.
_KEY_AFTER_A_PATH = r"(?i)[;?&]\w*(?:key|pass|password|passwd|pwd|secret|token)=|^//.*:.*@"
_CONNECTION_STRING = r"""(?isx)
    ://
  | ^\W*(?:jdbc|odbc|postgres|postgresql|mysql|mariadb|sqlite)(?:\+\w+)?(?::|//)
  | :.*@ | @\w+\(.*\)/ | @[\w.-]+:[0-9]+(?:/|$)  # user:password@host, @tcp(host)/, @host:port
  | =.*[;\s]\w+\s*=                              # several settings
  | (?:^|[\s;?&,:"'({])
    (?:host|hostaddr|server|dbname|database|data\ source|dsn|driver|service|user|user\ id|uid
      |[\w-]*(?:password|passwd|pwd))
    (?:\s*=|["']\s*:)
  | ^[^:/]*:[0-9]{4,5}:[^:/]*:[^:/]*:            # a line of .pgpass
"""
_GO_ADDRESS = r"@\w+\([^@]*\)/"
_HOSTS = r"(?:(?:\[[\w:.%]*\]|[\w.%-]*+)(?::[0-9]{0,5})?(?:,|\Z))+"
# A name with one of these in it may have run into the next setting, which may be a secret.
_RUNS_ON = r"(?s)[=;?&#]|:.*@"
_SERVER_SETTINGS = r'(?:(?:-c *|--)(?:search.path|role|\w+_timeout)=[\w,"$.-]*+ *)+'
_HARMLESS_OPTIONS = """
    host hostaddr port unixsocket user dbname database service passfile readdefaultfile
    readdefaultgroup charset collation clientencoding applicationname fallbackapplicationname
    connecttimeout readtimeout writetimeout tcpusertimeout keepalives keepalivesidle
    keepalivesinterval keepalivescount targetsessionattrs loadbalancehosts channelbinding
    requireauth requirepeer gssencmode krbsrvname options mode ssl skipssl disablessl ssldisabled
    sslmode sslca sslcapath sslrootcert sslcert sslcertmode sslkey sslcrl sslcrlpath sslcrldir
    sslcipher sslsni sslnegotiation sslcheckhostname sslverifycert sslverifyidentity
    sslverifyservercert sslminprotocolversion sslmaxprotocolversion tlsversion tlsversions
""".split()


class Url:
    """The parts of scheme://user:password@hosts/path?query, as written: nothing is decoded.

    urlsplit would end a password at a /, a ? or a #, and so take the rest of it for a name.
    `login` and `hosts` are the patterns of those parts, and ValueError says that `hosts` does not
    fit. An option among `known` begins the query, even if an @ follows it.
    """

    def __init__(
        self, text: str, login: str, *, hosts: str = "[^/?]*", known: Container[str] = ()
    ) -> None:
        self.scheme, _, rest = text.partition("://")
        rest, known_query = _cut_query(rest, known)
        parts = re.fullmatch(
            rf"(?s)(?:(?P<login>{login})@)?(?P<hosts>{hosts})"
            r"(?P<path>(?:/[^?]*)?)(?:\?(?P<query>.*))?",
            rest,
        )
        if parts is None:
            raise ValueError("not a URL")
        self.user: str | None = None
        self.password: str | None = None
        self.hosts: str = parts["hosts"]
        self.authority = self.hosts  # with the user and password
        if parts["login"] is not None:
            self.user, colon, password = parts["login"].partition(":")
            self.password = password if colon else None
            self.authority = f"{parts['login']}@{self.hosts}"
        self.path: str = parts["path"]  # with its first /
        self.query = "&".join(filter(None, [parts["query"], known_query]))

    @property
    def options(self) -> list[str]:
        """Each name=value of the query."""
        return [pair for pair in self.query.split("&") if pair]


def is_url(store: str) -> bool:
    scheme, found, _ = store.partition("://")
    return bool(found) and scheme.replace("+", "").replace("_", "").isalnum()


def is_connection_string(store: str) -> bool:
    """Whether this is meant for a server, or holds a key, but is not a well-formed URL."""
    if not (":" in store or "=" in store or "@" in store) or is_url(store):
        return False
    is_marked = store.startswith("./") or (os.path.isabs(store) and "/./" in store)
    if is_marked or os.path.lexists(store):
        return False
    if re.search(_KEY_AFTER_A_PATH, store):
        return True
    return not os.path.isdir(os.path.dirname(store)) and bool(re.search(_CONNECTION_STRING, store))


def option_key(name: str) -> str:
    """The same for ssl_mode, ssl-mode and sslMode."""
    return name.lower().replace("_", "").replace("-", "")


def _cut_query(text: str, keys: Container[str]) -> tuple[str, str]:
    """Cut at the first ? that one of these options follows. Any other may be in a password."""
    for found in re.finditer(r"\?([\w-]+)=", text):
        if option_key(found[1]) in keys:
            return text[: found.start()], text[found.start() + 1 :]
    return text, ""


def redacted(store: str) -> str:
    """A path, or the parts of a URL that are known to be harmless."""
    if is_url(store):
        return _sifted(store)[0]
    return "(a connection string)" if is_connection_string(store) else store


def option_named(url: str, name: str) -> str:
    """An option of the URL in words. Its name could be the tail of a password that holds an &."""
    if re.search(rf"[?&]{re.escape(name)}=", redacted(url)):
        return f'the option "{name}"'
    return "an option that is not shown, as it could be part of a secret,"


def without_secrets(url: str, complaint: str) -> str:
    """A driver's complaint about a URL. It may have taken a secret for a name, and quote it."""
    label, hidden = _sifted(url)
    if hidden is not None:
        pieces = {piece for text in hidden for piece in re.split(r"[@/?:,]", text)}
        secrets = pieces.difference(re.split(r"\W", label), [""])
        if not any(re.search(rf"(?i)(?<!\w){re.escape(s)}(?!\w)", complaint) for s in secrets):
            return complaint
    return f"cannot connect, and the driver's reason could show a secret. {ESCAPE}"


def _sifted(url: str) -> tuple[str, list[str] | None]:
    """What may be shown, and the hidden texts that a driver could quote. Those are None if the URL
    is so malformed that there is no telling where a secret ends."""
    from urllib.parse import unquote  # 2 ms, which a plain path is spared

    parts = Url(url, TO_LAST_AT)
    shown = f"{parts.scheme}://"
    scheme, rest = parts.scheme.lower(), url.removeprefix(shown)
    if scheme.startswith("sqlite") and rest.startswith("/"):
        return shown + parts.path + _sifted_query(parts.options)[0], []
    if scheme == "d1" and "@" in rest:  # it has no user, so that is a token
        return shown + _HIDDEN, None
    if re.search(_GO_ADDRESS, rest):  # in user://secret@tcp(host), the password begins with //
        return shown + _HIDDEN, None
    parts = Url(url, TO_LAST_AT, known=[*_HARMLESS_OPTIONS, "password"])
    user, password, hosts, path = parts.user, parts.password, parts.hosts, parts.path
    if user is not None:
        if re.search(r"[:=;?&#]", unquote(user)) or ("@" in user and password is None):
            return shown + _HIDDEN, None
        if re.search(r"[?;& ][\w-]+=", password or ""):  # the @ may be in an option's value
            return f"{shown}{user}:{_HIDDEN}", None
        shown += f"{user}@" if password is None else f"{user}:{_HIDDEN}@"
    if not re.fullmatch(_HOSTS, hosts) or re.search(_RUNS_ON, unquote(hosts)):
        return shown + _HIDDEN, None
    if re.search(r"[:@=;?&#]", unquote(path)):
        return f"{shown}{hosts}/{_HIDDEN}", None
    options, hidden = _sifted_query(parts.options)
    if password and re.search("[@/?]", password):
        hidden += password, unquote(password)
    return shown + hosts + path + options, hidden


def _sifted_query(options: list[str]) -> tuple[str, list[str]]:
    from urllib.parse import unquote

    shown: list[str] = []
    hidden: list[str] = []
    may_be_tail = False
    for pair in options:
        name, equals, value = pair.partition("=")
        is_listed, text = option_key(name) in _HARMLESS_OPTIONS, unquote(value)
        if name == "options":
            is_plain = bool(re.fullmatch(_SERVER_SETTINGS, text))
        else:
            is_plain = not re.search(_RUNS_ON, text)
        if is_listed and is_plain:
            shown.append(pair)
        elif is_listed or (equals and not may_be_tail and re.fullmatch(r"[\w.-]+", name)):
            shown.append(f"{name}={_HIDDEN}")
            hidden += value, text
            may_be_tail |= name != "options"
        else:
            shown.append(_HIDDEN)
            hidden += name, unquote(name), value, text
            may_be_tail = True
    query = "?" + "&".join(shown) if shown else ""
    return query, hidden


def with_database(url: str, name: str) -> str:
    """The same server, user and options. libpq would let an option name the database too."""
    parts = Url(url, TO_FIRST_AT)
    kept = "&".join(pair for pair in parts.query.split("&") if not pair.startswith("dbname="))
    return f"{parts.scheme}://{parts.authority}/{name}?{kept}".removesuffix("?")
