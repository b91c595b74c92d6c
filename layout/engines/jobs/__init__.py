"""What each of an engine's files supplies. Only type checkers and tests import this.

`gate` has the jobs that read a store and initialise an empty one, and `change` those that alter a
used one. Each protocol stands for the file of its name, and each method for a function there.
Every engine's `__init__` hands its files to both lists, so that mypy holds them to the protocols.
"""

from typing import Any, TypeVar

# The engine's own session and program. A protocol has to say whether it only returns one (co) or
# only takes one (contra).
S = TypeVar("S")
S_co = TypeVar("S_co", covariant=True)
S_contra = TypeVar("S_contra", contravariant=True)
P = TypeVar("P")
P_co = TypeVar("P_co", covariant=True)
P_contra = TypeVar("P_contra", contravariant=True)

LACKING: Any = None  # in place of a job that is not among an engine's abilities
