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


def figure(amount: float) -> str:
    return f"{amount:,.0f}" if abs(amount) >= 100 else f"{round(amount, 1) + 0.0:g}"
