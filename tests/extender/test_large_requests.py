import json
import tracemalloc

import pytest

from plimsoll_extender.serving.protocol import BadRequestError, read_request

SIZE = 8 * 2**20
SHAPES = {
    "containers": (b'{"NodeNames":[],"Pod":{"spec":{"containers":[%s{}]}}}', b"{},"),
    "names": (b'{"Pod":{},"NodeNames":[%s""]}', b'"ab",'),
    "numbers": (b'{"Pod":{},"Nodes":{"items":[%s0]}}', b"0,"),
    "nodes": (b'{"Pod":{},"Nodes":{"items":[%s0]}}', b'{"metadata":{"name":"ab"}},'),
    "a key twice": (b'{"Pod":{"spec":{"containers":[%s{}]}},"Pod":{}}', b"{},"),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_millions_of_tiny_items_are_refused_in_little_memory(shape):
    frame, item = SHAPES[shape]
    body = frame % (item * (SIZE // len(item)))
    tracemalloc.start()
    try:
        with pytest.raises(BadRequestError):
            read_request(body)
        assert tracemalloc.get_traced_memory()[1] < 2 * SIZE
    finally:
        tracemalloc.stop()


def test_thousands_of_whole_nodes_are_read():
    nodes = [{"metadata": {"name": f"n{n}"}, "status": {"images": ["x" * 1000]}} for n in range(5000)]
    body = json.dumps({"Pod": {"metadata": {"name": "web"}}, "Nodes": {"items": nodes}}).encode()
    arguments, names = read_request(body)
    assert (arguments.pod.metadata.name, len(names), names[-1]) == ("web", 5000, "n4999")
