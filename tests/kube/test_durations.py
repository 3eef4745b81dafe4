import pytest

from plimsoll_kube.objects.durations import duration_seconds


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("0", 0), ("15.25s", 15.25), ("1m500ms", 60.5), ("1d1.5h", 91_800), ("2w", 1_209_600)],
)
def test_a_duration_gives_its_seconds(text, seconds):
    assert duration_seconds(text) == seconds


@pytest.mark.parametrize("text", ["", "5", "-1h", "1 h", "1.2.3s", "soon", "9" * 31 + "d", "1s" * 100])
def test_other_text_is_refused_with_an_example(text):
    with pytest.raises(ValueError, match="write it like 30s"):
        duration_seconds(text)
