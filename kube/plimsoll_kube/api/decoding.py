"""Decodes JSON however deeply it nests.

The API server stores what a pod's author puts in `managedFields`, thousands of levels deep. That is past
Python's recursion limit, and would otherwise spoil every list with that pod in it.
"""

import re
from collections.abc import Callable
from typing import TypeVar

import msgspec

Value = TypeVar("Value")

MAX_DEPTH = 100
_MAX_STORED_DEPTH = 10_100  # Go stops at 10,000, and a list or an event adds a few
_MAX_FLATTENED_BYTES = 4 * 2**20  # above the API server's limit for one object
_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|([\[{])|([\]}])', re.DOTALL)


def decode_any_depth(decode: Callable[[bytes], Value], data: bytes | msgspec.Raw) -> Value:
    """Where it must, reads what lies below MAX_DEPTH as null. Fails with a ValueError."""
    try:
        return decode(data)
    except RecursionError:
        return decode(_flattened(bytes(data)))


def _flattened(data: bytes) -> bytes:
    if len(data) > _MAX_FLATTENED_BYTES:
        raise ValueError("it is both large and deeply nested")
    kept, start, depth = [], 0, 0
    for token in _TOKEN.finditer(data):
        if token[1]:
            depth += 1
            if depth == MAX_DEPTH:
                kept += [data[start : token.start()], b"null"]
            elif depth > _MAX_STORED_DEPTH:
                break
        elif token[2]:
            if depth == MAX_DEPTH:
                start = token.end()
            depth -= 1
    if depth:
        raise ValueError("it is truncated, or nested deeper than Kubernetes allows")
    return b"".join([*kept, data[start:]])
