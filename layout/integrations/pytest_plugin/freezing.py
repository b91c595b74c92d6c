"""A syrupy extension whose snapshots are a layout's frozen versions."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from syrupy.assertion import SnapshotAssertion
from syrupy.data import SnapshotCollections
from syrupy.exceptions import SnapshotDoesNotExist
from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode

from layout import Layout, LayoutError
from layout.change.agreement import archives_of, disagreements
from layout.change.snapshots import Archive
from layout.engines.base import Options
from layout.store.scratches import Scratches


class LayoutSnapshot:
    __hash__ = None  # type: ignore[assignment]

    def __init__(
        self,
        snapshot: SnapshotAssertion,
        folder_of: Callable[[Layout], Path],
        options: Options,
        scratches: Callable[[], Scratches],
    ) -> None:
        self._snapshot, self._folder_of, self._options = snapshot, folder_of, options
        self._scratches = scratches

    def __eq__(self, layout: object) -> bool:
        __tracebackhide__ = True
        if not isinstance(layout, Layout):
            raise TypeError(
                f"layout_snapshot is compared with a Layout, not {type(layout).__name__}"
            )
        try:
            archives = archives_of(
                layout, self._folder_of(layout), self._options, self._scratches()
            )
            agreed = [self._snapshot.use_extension(_extension_for(a)) == layout for a in archives]
            problems = [problem for archive in archives for problem in archive.problems()]
            problems += disagreements(archives)
        except LayoutError as error:  # pytest prints frames' arguments, the scratch URL among them
            raise error.with_traceback(None) from None
        if problems:
            raise AssertionError("\n\n".join(map(str, problems)))
        return all(agreed)

    def __repr__(self) -> str:
        return "layout_snapshot"


def _extension_for(archive: Archive) -> type[SingleFileSnapshotExtension]:
    class FrozenVersion(SingleFileSnapshotExtension):
        file_extension = "sql"
        _write_mode = WriteMode.TEXT

        @classmethod
        def dirname(cls, **_: Any) -> str:
            return str(archive.path.parent)

        @classmethod
        def get_snapshot_name(cls, **_: Any) -> str:
            return archive.path.stem

        # Older versions are no test's leftovers: syrupy must not find them, or it deletes them.

        def discover_snapshots(self, **_: Any) -> SnapshotCollections:
            return SnapshotCollections()

        @classmethod
        def matches_test_location(cls, **_: Any) -> bool:
            return True

        def delete_snapshots(self, **_: Any) -> None:
            pass

        def serialize(self, data: object, **_: Any) -> str:
            # Raising is the only answer that --snapshot-update does not overwrite.
            for conflict in archive.conflicts():
                if conflict.kind != "unfrozen":
                    raise AssertionError(str(conflict))
            return archive.path.name

        def read_snapshot(self, **_: Any) -> str:
            if not archive.is_frozen:
                raise SnapshotDoesNotExist
            return archive.path.name

        @classmethod
        def write_snapshot(cls, **_: Any) -> None:
            archive.freeze()

    return FrozenVersion
