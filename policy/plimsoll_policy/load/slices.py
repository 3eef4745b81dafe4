"""Long work as a generator that yields about every millisecond, so that a server can answer calls meanwhile.

Any event may come between two slices, so each must leave the tables whole, and check what it carries over.
"""

from collections.abc import Generator
from typing import TypeVar

Result = TypeVar("Result")
Slices = Generator[None, None, Result]


def at_once(slices: Slices[Result]) -> Result:
    """For a caller that keeps nobody waiting."""
    try:
        while True:
            next(slices)
    except StopIteration as end:
        result: Result = end.value
        return result
