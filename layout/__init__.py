"""Check a database against an application's CREATE statements."""

from layout.errors import (
    CorruptStoreError,
    IncompatibleStoreError,
    InvalidLayoutError,
    LayoutDriftError,
    LayoutError,
    StoreUnavailableError,
    UpgradeError,
)
from layout.gate import adopt_layout, check_layout, diff_layout, ensure_layout, read_header
from layout.header import Header
from layout.report import Difference, Report, Verdict
from layout.source import Layout
from layout.testing import assert_matches_layout
from layout.upgrade import Receipt, Step, backfill, upgrade_layout
from layout.writers import open_store, write_transaction

__version__ = "1.0.0"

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
    "upgrade_layout",
    "write_transaction",
]
