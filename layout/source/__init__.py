"""A layout: an application's statements and its manifest."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NoReturn, TypedDict, Unpack

from layout.model.errors import InvalidLayoutError, WrongStoreError
from layout.model.header import digest
from layout.model.ownership import is_pattern
from layout.source import files, manifest
from layout.source.files import Script

if TYPE_CHECKING:
    from importlib.resources.abc import Traversable

    from layout.source.models import Models
    from layout.source.prefixes import Renaming

    Location = str | os.PathLike[str] | Traversable | files.Place

    class Keys(TypedDict, total=False):
        name: str
        version: int
        record_format: str
        engine: str | None
        engines: Iterable[str] | None
        prefix: str | None
        schema: str | None
        files: Iterable[Location] | None
        owns: Iterable[str] | None
        ignore: Iterable[str]
        tolerate: Iterable[str]
        also_compare: Iterable[str]
        compatible_from: int | None
        snapshots: Location | None
        version_query: str | None
        retired: Mapping[str, str]
        advice: str | None
        upgrades: Mapping[Any, str | Callable[[Any], object]] | None


# Every release must arrive at the same digest. A stricter comparison raises Evidence.revision.
_DIGEST_FORMAT = 1


class Layout:
    """What a store must hold. Immutable, and safe to share between threads.

    The SQL is not run here but when a store first needs it, so that a usual start never pays.
    """

    name: str
    version: int
    record_format: str
    engine: str | None
    engines: tuple[str, ...]
    prefix: str | None
    schema: str | None
    owns: tuple[str, ...] | None
    ignore: tuple[str, ...]
    tolerate: frozenset[str]
    also_compare: frozenset[str]
    compatible_from: int | None
    version_query: str | None
    retired: Mapping[str, str]
    advice: str | None

    # The rest serves this package, and is not public.
    scripts: tuple[Script, ...]
    path: files.Place | None
    is_whole_folder: bool  # and not those files that `files` lists
    reference: str | None  # for the command line's -l; empty if it needs none
    snapshots: files.Place | None
    upgrades: Mapping[Any, str | Callable[[Any], object]] | None
    models: Models | None
    authored: Layout | None  # under another prefix: the layout as its files have it
    renaming: Renaming | None  # and the way from there to here
    awaits_engine: bool  # its scripts are still every engine's, under the author's prefix
    digest: str  # a layout with models, or that awaits an engine, has none until `written_for`
    _written: dict[tuple[str, str | None], Layout]

    def __init__(self, statements: str | Iterable[str] = (), **keys: Unpack[Keys]) -> None:
        manifest.validate(keys, "Layout()")
        self._fill([*_inline(statements), *_listed(keys)], None, dict(keys))

    @classmethod
    def from_sqlalchemy(cls, metadata: object, **keys: Unpack[Keys]) -> Layout:
        """What `metadata.create_all` makes on each store's engine. The models are read when a
        store first needs them. The caller's package stands for the folder of statements."""
        manifest.validate(keys, "Layout.from_sqlalchemy()")
        return of_models(metadata, sys._getframe(1).f_globals, keys)

    @classmethod
    def load(cls, path: Location, **keys: Unpack[Keys]) -> Layout:
        """Read a folder of statements or one file. Keyword arguments override the manifest."""
        manifest.validate(keys, "Layout.load()")
        place = files.place(path)
        if place.name == manifest.FILE_NAME and place.is_file():
            place = files.parent(place)
        if place.is_dir():
            entries = files.listing(place)
            written = _read_manifest(entries)
            has_twins = bool({**written, **keys}.get("engines"))
            if listed := keys.get("files") or written.get("files"):
                scripts = files.read_scripts(_chosen(listed, place, has_twins))
            elif not (scripts := _of_folder(place, entries, has_twins)):
                raise InvalidLayoutError(
                    f"{place}: the folder has no *.sql files. List any others under `files`."
                )
        else:
            from layout.source import frozen  # a folder loads without it

            scripts = files.read_scripts([place])
            written = frozen.manifest_of(scripts[0])
        if place.is_dir() or not written:  # a snapshot holds only statements that run
            scripts = [forward(s, keys.get("engine") or written.get("engine")) for s in scripts]
        layout = cls.__new__(cls)
        is_whole_folder = place.is_dir() and not listed
        layout._fill(scripts, place, {**written, **keys, "is_whole_folder": is_whole_folder})
        return layout

    def _fill(
        self, scripts: Iterable[Script], path: files.Place | None, keys: dict[str, Any]
    ) -> None:
        engines, prefix = keys.get("engines") or (), keys.get("prefix")
        owns = keys.get("owns") or (prefix and [f"{prefix}*"])
        vars(self).update(
            name=keys.get("name") or "main",
            version=keys.get("version") or 1,
            record_format=keys.get("record_format") or "1",
            engine=keys.get("engine"),
            engines=tuple(engine for engine in manifest.ENGINES if engine in engines),
            prefix=prefix,
            schema=keys.get("schema"),
            owns=tuple(sorted(owns)) if owns else None,
            ignore=tuple(sorted(keys.get("ignore") or ())),
            tolerate=frozenset(keys.get("tolerate") or ()),
            also_compare=frozenset(keys.get("also_compare") or ()),
            compatible_from=keys.get("compatible_from"),
            version_query=keys.get("version_query"),
            retired=dict(keys.get("retired") or {}),
            advice=keys.get("advice"),
            scripts=tuple(scripts),
            path=path,
            is_whole_folder=keys.get("is_whole_folder", False),
            reference=keys.get("reference", None if keys.get("models") else path and str(path)),
            snapshots=_snapshots_folder(path, keys.get("snapshots")),
            upgrades=keys.get("upgrades"),
            models=keys.get("models"),
            authored=keys.get("authored"),
            renaming=keys.get("renaming"),
            awaits_engine=keys.get("awaits_engine", bool(engines)),
            _written={},
        )
        if (self.compatible_from or 1) > self.version:
            raise InvalidLayoutError(
                f"{self.source}: `compatible_from` is {self.compatible_from}, "
                f"above `version`, which is {self.version}"
            )
        if self.awaits_engine and self.engine:
            self._settle(self.engine)
        if self.models or self.awaits_engine:
            return
        if not any(script.text.strip() for script in self.scripts):
            raise InvalidLayoutError(f"{self.source}: the layout has no objects")
        vars(self)["digest"] = self._digest()

    def _settle(self, engine: str) -> None:
        """Keep this engine's scripts, under the chosen prefix."""
        scripts = list(self.scripts)
        if self.engines:
            from layout.source import twins

            if engine not in self.engines:
                served = " and ".join(self.engines)
                raise WrongStoreError(f"{self} is for {served}, but the store is {engine}")
            scripts = twins.chosen(scripts, engine)
        if self.renaming:
            renaming = self.renaming._replace(engine=engine)
            vars(self)["renaming"] = renaming.knowing(script.text for script in scripts)
        vars(self).update(scripts=tuple(map(self.renamed, scripts)), awaits_engine=False)

    def renamed(self, script: Script) -> Script:
        """SQL that the author wrote, under this layout's prefix."""
        if self.renaming is None:
            return script
        return Script(script.source, self.renaming.sql(script.text, script.source))

    def with_prefix(self, prefix: str) -> Layout:
        """The same layout, with its steps and snapshots, under another prefix than its manifest's.
        It has a header of its own, so both can be in one database."""
        from layout.source.prefixes import Renaming, require_plain

        authored = self.authored or self
        if authored.prefix is None:
            raise InvalidLayoutError(
                f"{self.source}: the layout has no `prefix`, so it cannot be given another"
            )
        require_plain(prefix)
        authored = authored.replace(reference=self.reference, snapshots=self.snapshots)
        if prefix == authored.prefix:
            return authored
        renaming = Renaming(str(authored.prefix), prefix, self.engine)
        names, texts = renaming.names, [script.text for script in authored.scripts]
        query = authored.version_query
        return authored.replace(
            name=f"{authored.name}:{prefix}",
            engine=self.engine,
            prefix=prefix,
            schema=authored.schema and names(authored.schema),
            owns=list(map(names, authored.owns or ())),
            ignore=list(map(names, authored.ignore)),
            version_query=query and renaming.knowing(texts).sql(query),
            retired={names(name): names(way_out) for name, way_out in authored.retired.items()},
            authored=authored,
            renaming=renaming,
            awaits_engine=True,
        )

    def for_engine(self, engine: str) -> Layout:
        """With only this engine's statements, steps and snapshots."""
        if not self.awaits_engine:
            return self
        if (known := self._written.get((engine, None))) is None:
            known = self._written[engine, None] = self.replace(engine=engine)
        return known

    def _digest(self) -> str:
        texts = [script.text.encode("utf-8", "surrogatepass") for script in self.scripts]
        facts = (_DIGEST_FORMAT, self.name, self.version, self.record_format, self.owns)
        rules = (self.ignore, self.version_query, sorted(self.retired), *sorted(self.also_compare))
        return digest([ascii(facts + rules).encode(), *texts])

    def written_for(self, engine: str, version: str) -> Layout:
        """With its models, if it has any, as statements for this engine and release of it."""
        if self.awaits_engine:
            return self.for_engine(engine).written_for(engine, version)
        if self.models is None:
            return self
        if (known := self._written.get((engine, version))) is None:
            known = Layout.__new__(Layout)
            scripts = [*map(self.renamed, self.models.scripts(engine, version)), *self.scripts]
            known._fill(scripts, self.path, {**vars(self), "models": None})
            self._written[engine, version] = known
        return known

    @property
    def source(self) -> str:
        return "Layout()" if self.path is None else str(self.path)

    def frozen_versions(
        self, snapshots: files.Place | None = None, leaving_out: int | None = None
    ) -> dict[int, Layout]:
        """This layout's snapshots, oldest first."""
        return self._frozen(snapshots, lambda version: version != leaving_out)

    def snapshot_of(self, version: int) -> Layout | None:
        return self._frozen(None, lambda each: each == version).get(version)

    def _frozen(
        self, snapshots: files.Place | None, is_wanted: Callable[[int], bool]
    ) -> dict[int, Layout]:
        from layout.source import frozen  # the usual open looks at no snapshot

        folder, found = snapshots or self.snapshots, {}
        for version, group in (frozen.versions(folder, self.own_name) if folder else {}).items():
            if is_wanted(version) and (snapshot := self._snapshot(version, group)):
                if renaming := self.renaming:
                    snapshot = snapshot.replace(prefix=renaming.old).with_prefix(renaming.new)
                found[version] = snapshot.for_engine(self.engine) if self.engine else snapshot
        return found

    def _snapshot(self, version: int, group: Mapping[str | None, files.Place]) -> Layout | None:
        """From one version's files, by the engine in their names. With `engines`, each serves
        only the engine that it was frozen for."""
        loaded = {}
        for engine, file in group.items():
            if engine is None or engine in self.engines:
                snapshot = Layout.load(file)
                if (snapshot.name, snapshot.version) != (self.own_name, version):
                    raise InvalidLayoutError(f"{file}: its first lines say that it is {snapshot}")
                loaded[engine or snapshot.engine] = snapshot
        first = next(iter(loaded.values()), None)
        if first is None or not self.engines:
            return first
        if self.engine:
            return loaded.get(self.engine)
        scripts = [script for each in loaded.values() for script in each.scripts]
        return first.replace(scripts=scripts, engine=None, engines=list(loaded), awaits_engine=True)

    @property
    def own_name(self) -> str:
        """The manifest's, whatever the prefix."""
        return (self.authored or self).name

    def replace(self, **keys: Any) -> Layout:
        """A copy with other values for some keys."""
        layout = Layout.__new__(Layout)
        layout._fill(keys.get("scripts", self.scripts), self.path, {**vars(self), **keys})
        return layout

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"a Layout cannot be changed: make another with a different {name}")

    def __str__(self) -> str:
        return f'layout "{self.name}" version {self.version}'

    def __repr__(self) -> str:
        return f"<Layout {self.name!r} version {self.version}>"


def of_models(metadata: object, module: Mapping[str, Any], keys: Keys) -> Layout:
    """`module` has the globals of the one beside which steps and snapshots are looked for."""
    try:
        from layout.source.models import Models
    except ImportError as error:
        raise InvalidLayoutError(f"a layout of models needs SQLAlchemy 2: {error}") from None
    home = None
    if file := module.get("__file__"):
        path = os.path.abspath(os.path.dirname(file) if module.get("__package__") else file)
        home = files.DiskPlace(path.removeprefix(os.getcwd() + os.sep), path)
    snapshots = (named := keys.get("snapshots")) and files.place(named)
    layout = Layout.__new__(Layout)
    layout._fill(_listed(keys), home, {**keys, "snapshots": snapshots, "models": Models(metadata)})
    return layout


def engine_of(layout: Layout, snapshots: Mapping[int, Layout]) -> str | None:
    """The manifest's engine, or else the one for which the layout was last frozen."""
    return layout.engine or (snapshots[max(snapshots)].engine if snapshots else None)


def _listed(keys: Keys) -> list[Script]:
    scripts = files.read_scripts(_chosen(keys.get("files") or (), None, bool(keys.get("engines"))))
    return [forward(script, keys.get("engine")) for script in scripts]


def _chosen(
    names: Iterable[Location], folder: files.Place | None, has_twins: bool
) -> list[files.Place]:
    if not (has_twins or any(isinstance(name, str) and is_pattern(name) for name in names)):
        return [files.place(name, folder) for name in names]
    from layout.source import choosing, twins

    listed = choosing.listed(names, folder)
    return twins.beside(listed) if has_twins else listed


def _of_folder(folder: files.Place, entries: list[files.Place], has_twins: bool) -> list[Script]:
    if has_twins:
        from layout.source import twins

        entries = twins.in_order(entries)
    return _in_order(files.read_scripts(statement_files(folder, entries)))


def _inline(statements: str | Iterable[str]) -> list[Script]:
    if isinstance(statements, str):
        scripts = [Script("<statements>", statements)]
    elif isinstance(statements, Iterable):
        scripts = [Script(f"<statement {n}>", text) for n, text in enumerate(statements, 1)]
    else:
        scripts = [Script("", statements)]
    if not all(isinstance(script.text, str) for script in scripts):
        raise InvalidLayoutError(
            f"Layout() takes SQL text or a list of it, not {statements!r:.80}. "
            "Layout.load() takes a path."
        )
    if sum(len(script.text.encode("utf-8", "replace")) for script in scripts) > files.MAX_BYTES:
        raise files.too_large("Layout()")
    return scripts


def statement_files(folder: files.Place, entries: list[files.Place]) -> list[files.Place]:
    """The files that run, of a folder with these entries."""
    own = files.statement_files(entries)
    if own and not any(files.may_be_migrations(entry.name) for entry in entries):
        return own
    from layout.source import migrations

    return migrations.statement_files(folder, entries)


def _in_order(scripts: list[Script]) -> list[Script]:
    hints = ("-- depends:", "@UNDO", "-- atlas:checkpoint")
    if len(scripts) < 2 or not any(hint in script.text for script in scripts for hint in hints):
        return scripts
    from layout.source import migrations

    return migrations.in_order(scripts)


def forward(script: Script, engine: str | None) -> Script:
    """A file without its down section."""
    if not files.may_have_sections(script.text):
        return script
    from layout.source import sections

    return sections.forward(script, engine)


def _read_manifest(entries: list[files.Place]) -> dict[str, Any]:
    for file in entries:
        if file.name.lower() == manifest.FILE_NAME:
            return manifest.parse(files.read_text(file), str(file))
    return {}


def _snapshots_folder(path: files.Place | None, named: Location | None) -> files.Place | None:
    if named is None:
        default = path and files.parent(path).joinpath("snapshots")
        return default if default and default.is_dir() else None
    folder = files.place(named, path and (path if path.is_dir() else files.parent(path)))
    if not folder.is_dir():
        raise InvalidLayoutError(f"{folder}: the `snapshots` folder does not exist")
    return folder
