"""The JSON of kube-scheduler's extender calls."""

from typing import Annotated, Any

import msgspec

from plimsoll_kube.api.decoding import decode_any_depth
from plimsoll_kube.objects.constraints import ConstrainedPod

MAX_REQUEST_BYTES = 32 * 2**20  # without nodeCacheCapable, a request carries whole Node objects
MAX_CANDIDATES = 20_000
MAX_POD_BYTES = 3 * 2**20  # the API server's own limit
_SMALL_BYTES = 2**20  # a request that cannot decode to much
_NULL = msgspec.Raw(b"null")
_FEW_ENOUGH = msgspec.Meta(max_length=MAX_CANDIDATES)


class BadRequestError(ValueError):
    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


class _NodeList(msgspec.Struct, gc=False):
    items: Annotated[list[msgspec.Raw], _FEW_ENOUGH] | None = None


class _Name(msgspec.Struct, gc=False):
    name: str


class _Named(msgspec.Struct, gc=False):
    metadata: _Name


class Arguments(msgspec.Struct, rename="pascal", gc=False):
    pod: ConstrainedPod
    node_names: Annotated[list[str], _FEW_ENOUGH] | None = None
    nodes: _NodeList | None = None


class _Outline(msgspec.Struct, rename="pascal", gc=False):
    pod: msgspec.Raw
    node_names: msgspec.Raw = _NULL
    nodes: msgspec.Raw = _NULL


class _NamedList(msgspec.Struct, gc=False):
    items: list[_Named] | None = None


class _HostScore(msgspec.Struct, rename="pascal", gc=False):
    host: str
    score: int


_decode_arguments = msgspec.json.Decoder(Arguments).decode
_decode_named = msgspec.json.Decoder(_Named).decode
encode = msgspec.json.Encoder().encode


def read_request(body: bytes) -> tuple[Arguments, list[str]]:
    """The arguments, and the candidates' names in whichever form they came."""
    try:
        arguments = decode_any_depth(_decode_arguments, _bounded(body) if len(body) > _SMALL_BYTES else body)
        if arguments.node_names is not None:
            return arguments, arguments.node_names
        if arguments.nodes is not None:
            return arguments, [_decode_named(node).metadata.name for node in arguments.nodes.items or ()]
    except ValueError as error:
        raise BadRequestError(f"not an extender request: {error}") from error
    raise BadRequestError("not an extender request: it has neither NodeNames nor Nodes")


def _bounded(body: bytes) -> bytes:
    """Millions of empty items would take 30 times their size, so they are refused before they are built."""
    outline = decode_any_depth(msgspec.json.Decoder(_Outline).decode, body)
    if len(outline.pod) > MAX_POD_BYTES:
        raise ValueError(f"the pod is over the limit of {MAX_POD_BYTES // 2**20} MiB")
    if max(bytes(outline.node_names).count(b","), bytes(outline.nodes).count(b'"metadata"')) > MAX_CANDIDATES:
        raise ValueError(f"it has over {MAX_CANDIDATES:,} candidates")
    decode_any_depth(msgspec.json.Decoder(_NamedList | None).decode, outline.nodes)
    return encode(outline)  # without any earlier key of the same name, which was not measured


def priorities(scores: list[tuple[str, int]]) -> bytes:
    return encode([_HostScore(host, score) for host, score in scores])


def filter_result(arguments: Arguments, names: list[str], overloaded: set[str]) -> bytes:
    """In the form of the request, which is the only one that the scheduler reads."""
    result: dict[str, Any] = {"Nodes": None, "NodeNames": None, "Error": ""}
    result["FailedNodes"] = dict.fromkeys(overloaded, "node(s) would be overloaded")
    if arguments.node_names is None and arguments.nodes is not None:
        nodes = zip(arguments.nodes.items or (), names, strict=True)
        result["Nodes"] = {"items": [node for node, name in nodes if name not in overloaded]}
    else:
        result["NodeNames"] = [name for name in names if name not in overloaded]
    return encode(result)
