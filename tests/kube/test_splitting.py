import json

from hypothesis import given
from hypothesis import strategies as st

from plimsoll_kube.api.client import decode
from plimsoll_kube.api.splitting import ArraySplitter
from plimsoll_kube.objects.core import Pod

LOOKALIKES = st.sampled_from(['},{"metadata":', '"items":[', "\\", "]}", "é"])
VALUES = st.recursive(
    LOOKALIKES | st.integers(0, 9),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["metadata", "items"]), inner)
    ),
    max_leaves=8,
)


def split(text, size):
    splitter = ArraySplitter("items")
    taken = [item for at in range(0, len(text), size) for item in splitter.feed(text[at : at + size])]
    return [json.loads(bytes(item)) for item in taken], json.loads(splitter.rest())


@given(st.lists(VALUES, max_size=8), st.integers(1, 200), st.sampled_from([None, 2]))
def test_no_item_is_lost_or_altered_wherever_the_chunks_end(values, size, indent):
    items = [{"metadata": value} for value in values]
    text = json.dumps({"kind": "List", "items": items, "metadata": {"continue": "x"}}, indent=indent)
    taken, rest = split(text.encode(), size)
    assert taken + rest["items"] == items
    assert rest["metadata"] == {"continue": "x"}


def test_only_the_last_item_is_held_back():
    taken, rest = split(json.dumps({"items": [{"metadata": number} for number in range(1000)]}).encode(), 100)
    assert (len(taken), len(rest["items"])) == (999, 1)


def test_an_item_nested_past_the_recursion_limit_is_split_and_read_like_the_others():
    deep = b'{"metadata":{"name":"deep]\\"","managedFields":%b{}%b}}' % (b'{"f:a":' * 9000, b"}" * 9000)
    splitter = ArraySplitter("items")
    taken = splitter.feed(b'{"items":[%b,{"metadata":{"name":"next"}},%b]}' % (deep, deep))
    assert [decode(item, Pod).metadata.name for item in taken] == ['deep]"', "next"]
    assert decode(deep, Pod).metadata.name == 'deep]"'
