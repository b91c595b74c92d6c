"""What an engine declares, and which one a store has. Each is imported when first needed."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

from layout.model.errors import WrongStoreError
from layout.model.text import suggestion
from layout.model.urls import is_connection_string, is_url
from layout.source.manifest import ENGINES

if TYPE_CHECKING:
    from layout.engines.base import Session
    from layout.engines.jobs.change import ChangeJobs
    from layout.engines.jobs.gate import GateJobs
    from layout.engines.program import Program

    class _Jobs(GateJobs[Session[Any], Program], ChangeJobs[Session[Any]]):
        """As callers see them, who hand an engine only the sessions and programs that it made."""

else:
    _Jobs = object

_OF_PATHS = "sqlite"
OF_DURABLE_OBJECTS = "sqlite.d1"  # a D1 database is itself one, and has the same limits
# Where each job's file is in an engine's folder.
_ROOMS = {
    "session": "session",
    "errors": "errors",
    "stored": "stored",
    "inspect": "catalog.inspect",
    "normalise": "catalog.normalise",
    "script": "scratch.script",
    "scratch": "scratch.area",
    "lock": "lock",
    "build": "scratch.build",
    "dump": "ddl.dump",
    "files": "files",
    "schemas": "schemas",
    "header": "header",
    "databases": "scratch.databases",
    "server": "scratch.server",
    "batch": "batch",
    "edit": "steps.edit",
    "tables": "steps.tables",
    "values": "steps.values",
    "plan": "ddl.plan",
    "backup": "backup",
    "rebuild": "steps.rebuild",
    "online": "steps.online",
    "announcements": "announcements",
    "rehearsal": "steps.rehearsal",
}
_SCHEMES = {
    "sqlite": "sqlite",
    "file": "sqlite",
    "postgresql": "postgres",
    "postgres": "postgres",
    "mysql": "mysql",
    "mariadb": "mysql",
    "d1": "sqlite.d1",
}


class Engine(_Jobs):
    """Each job is the file of that name in the engine's folder. It is imported when it is first
    used, because the usual open is timed as a whole process and needs only two of them."""

    def __init__(
        self,
        name: str,
        title: str,
        *,
        is_server: bool,
        transactional_ddl: bool,
        tracks_dependencies: bool = False,
        is_hosted: bool = False,
        tools_tables: tuple[str, ...] = (),
        is_system_schema: Callable[[str], bool] = lambda name: False,
        abilities: tuple[str, ...] = (),
        instead: Mapping[str, str] | None = None,
        folders: Mapping[str, str] | None = None,
        why_unchangeable: str = "",
        ways_out: Mapping[str, str] | None = None,
    ) -> None:
        self.name, self.title = name, title
        self.is_server = is_server  # a scratch area takes a server, which there may not be
        self.transactional_ddl = transactional_ddl
        self.tracks_dependencies = tracks_dependencies  # it drops no table that a view or key uses
        self.is_hosted = is_hosted  # its stores run on another build than its scratch areas do
        self.tools_tables = tools_tables  # dumped, but compared only if a layout declares them
        self.is_system_schema = is_system_schema
        self.abilities = abilities  # the optional jobs that it does
        self.instead = instead or {}  # for each ability that it lacks, what a user can do
        self._folders = folders or {}  # for a hosted engine: where the jobs are that it does anew
        self.why_unchangeable = why_unchangeable  # if we can do nothing to a store that is in use
        self.ways_out = ways_out or {}  # by a refusal's reason, where the usual advice cannot work

    if not TYPE_CHECKING:  # a type checker would take it to allow any name

        def __getattr__(self, job: str) -> Any:
            if job not in _ROOMS:
                raise AttributeError(job)
            if job in self._folders:
                path = f"{self._folders[job]}.{job}"
            else:
                path = f"{self.name}.{_ROOMS[job]}"
            module = __import__(f"layout.engines.{path}", fromlist=["_"])
            setattr(self, job, module)
            return module


@cache
def named(name: str | None = None) -> Engine:
    """Without a name, the engine of plain paths."""
    engine: Engine = __import__(f"{__name__}.{name or _OF_PATHS}", fromlist=["ENGINE"]).ENGINE
    return engine


def at(address: str) -> Engine:
    """The engine of a path or a URL."""
    return named(name_at(address))


def name_at(address: str) -> str:
    if not is_url(address):
        if is_connection_string(address) and not address.startswith("file:"):
            raise WrongStoreError(
                "a store is a path or a URL such as sqlite:///app.db or postgresql://host/app, "
                "not a connection string. A URL has no quotes or blanks around it. "
                "For a file of that name, start with ./"
            )
        return _OF_PATHS
    scheme = address.partition("://")[0].partition("+")[0].lower()
    if scheme not in _SCHEMES:
        raise WrongStoreError(f'unknown URL scheme "{scheme}". {suggestion(scheme, _SCHEMES)}')
    return _SCHEMES[scheme]


def require_changeable(engine: Engine, verb: str) -> None:
    """Raise unless a verb can change this engine's stores once they are in use."""
    if why := engine.why_unchangeable:
        raise WrongStoreError(f"{verb} is not possible on {engine.title}: {why}")


def only_for(ability: str, engine: Engine) -> str:
    """The end of a sentence that refuses what this engine cannot do, and the way out."""
    return f"is for {those_with(ability)} only. {engine.instead[ability]}"


def those_with(ability: str) -> str:
    """The engines that have it, in words."""
    return " and ".join(each.title for each in map(named, ENGINES) if ability in each.abilities)
