"""Check a database against an application's CREATE statements."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from layout.change.repair import repair_layout
    from layout.change.upgrade import Receipt, Step, backfill, upgrade_layout
    from layout.gate.verbs import (
        adopt_layout,
        assert_matches_layout,
        check_layout,
        diff_layout,
        ensure_layout,
        read_header,
        require_layout,
    )
    from layout.gate.writers import open_store, write_transaction
    from layout.model.errors import (
        CorruptStoreError,
        IncompatibleStoreError,
        InvalidLayoutError,
        LayoutDriftError,
        LayoutError,
        StoreUnavailableError,
        UpgradeError,
    )
    from layout.model.header import Header
    from layout.model.report import Difference, Report, Verdict
    from layout.source import Layout

__version__ = "2.0.0"

__all__ = [
    "CorruptStoreError",
    "Difference",
    "Header",
    "IncompatibleStoreError",
    "InvalidLayoutError",
    "Layout",
    "LayoutDriftError",
    "LayoutError",
    "Receipt",
    "Report",
    "Step",
    "StoreUnavailableError",
    "UpgradeError",
    "Verdict",
    "adopt_layout",
    "assert_matches_layout",
    "backfill",
    "check_layout",
    "diff_layout",
    "ensure_layout",
    "open_store",
    "read_header",
    "repair_layout",
    "require_layout",
    "upgrade_layout",
    "write_transaction",
]

_HOMES = (
    "model.errors",
    "source",
    "model.report",
    "model.header",
    "gate.verbs",
    "gate.writers",
    "change.upgrade",
    "change.repair",
)


def _find(name: str) -> object:
    """Import a name when it is first used: pytest and the command line load this at every start."""
    if name in __all__:
        for home in _HOMES:
            module = __import__(f"layout.{home}", fromlist=[name])
            if hasattr(module, name):
                return globals().setdefault(name, getattr(module, name))
    raise AttributeError(f"module 'layout' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


if not TYPE_CHECKING:  # a type checker would take it to allow any name
    __getattr__ = _find
