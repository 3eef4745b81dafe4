"""An answer that a page opens with."""

from dataclasses import dataclass

from plimsoll_traces.summary import Summary


@dataclass(frozen=True, kw_only=True)
class Verdict:
    helps: bool
    headline: str
    detail: str = ""


def unless_faulty(verdict: Verdict, summary: Summary) -> Verdict:
    """A trace in the wrong units replays as smoothly as a sound one."""
    if not summary.faults:
        return verdict
    headline = f"No verdict: this trace looks wrong. {summary.faults[0]}"
    return Verdict(helps=False, headline=headline, detail="Mend it before you trust the figures below.")


def rounded(amount: float) -> float:
    return round(amount, 0 if abs(amount) >= 100 else 1) + 0.0  # never -0


def figure(amount: float) -> str:
    return f"{rounded(amount):,.1f}".removesuffix(".0")
