"""Fills in the page. Names from a trace are escaped, and the page may load and run nothing."""

from importlib.metadata import version
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from plimsoll_simulation.quota.measures import OVERRUN_BUDGET
from plimsoll_simulation.report import features, pictures
from plimsoll_simulation.report.placement import PlacementFindings
from plimsoll_simulation.report.quota import QuotaFindings
from plimsoll_simulation.report.replays import SAMPLE_WARM_UP
from plimsoll_simulation.report.savings import TOLERANCE
from plimsoll_simulation.report.starting import start
from plimsoll_simulation.report.verdicts import figure, length_warning
from plimsoll_traces.summary import amount_text, duration_text
from plimsoll_traces.writing import replacing


def write_page(
    path: Path, title: str, *, placement: PlacementFindings | None = None, quota: QuotaFindings | None = None
) -> None:
    environment = Environment(
        loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters |= {
        "percent": lambda value: f"{value:,.2f}%",
        "duration": duration_text,
        "figure": figure,
    }
    environment.globals |= {
        "features": features,
        "length_warning": length_warning,
        "pictures": pictures,
        "sample_warm_up": SAMPLE_WARM_UP,
        "tolerance": TOLERANCE,
        "overrun_budget": OVERRUN_BUDGET,
        "amount": amount_text,
    }
    sources = [findings.trace.provenance for findings in (placement, quota) if findings]
    page = environment.get_template("page.html").render(
        title=title,
        placement=placement,
        quota=quota,
        start=start(placement, quota),
        provenance=sources[0],
        version=version("kube-plimsoll"),
    )
    with replacing(path) as file:
        file.write(page.lstrip())
