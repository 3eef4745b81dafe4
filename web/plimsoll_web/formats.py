"""How the pages write amounts, times and sentences."""

from datetime import UTC, datetime

from markupsafe import Markup, escape

from plimsoll_operator.quota.api import keys
from plimsoll_policy.load.records import GIB
from plimsoll_policy.sizing.shapes import MIB, Size


def number(value: float) -> str:
    """About three significant digits, and every digit of a large number."""
    digits = 0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2
    text = f"{round(value, digits) + 0.0:,.{digits}f}"
    return text.rstrip("0").rstrip(".") if digits else text


def percent(part: float, whole: float) -> str:
    return f"{100 * part / whole if whole else 0:.0f}%"


def cores(value: float) -> str:
    return f"{number(value)} {'core' if number(value) == '1' else 'cores'}"


def memory(value: float) -> str:
    return f"{number(value / MIB)} MiB" if 0 < abs(value) < GIB else f"{number(value / GIB)} GiB"


def size(value: Size) -> str:
    """Without a part that rounds to nothing."""
    parts = [text for text in (cores(value.cpu), memory(value.memory)) if not text.startswith("0 ")]
    return ", ".join(parts) or cores(0)


def request(value: float, resource: int) -> str:
    """Of one container, to which millicores matter."""
    if not value:
        return "none"
    return memory(value) if resource else f"{1000 * value:.0f}m" if value < 1 else cores(value)


def money(value: float) -> str:
    return f"{round(value) + 0:,}" if abs(value) >= 10 or not round(value, 2) else f"{value:.2f}"


def quota(value: float | None, key: str) -> str:
    if value is None:
        return "–"
    in_bytes = key.endswith(("memory", "storage")) or "hugepages" in key
    return memory(value) if in_bytes else number(value)


def quota_title(key: str) -> str:
    return {keys.CPU: "CPU, in cores", keys.MEMORY: "Memory"}.get(key, key)


def count(amount: float, noun: str) -> str:
    return f"{number(amount)} {noun}{'s' * (amount != 1)}"


def moment(when: float | datetime) -> str:
    exact = when.astimezone(UTC) if isinstance(when, datetime) else datetime.fromtimestamp(when, UTC)
    return f"{exact:%Y-%m-%d %H:%M:%S} UTC"


def sentence(text: str) -> Markup:
    """Sets what stands between backticks as code. The rest stays text."""
    parts = text.split("`")
    return Markup("").join(
        Markup("<code>{}</code>").format(part) if index % 2 else escape(part)
        for index, part in enumerate(parts)
    )
