"""The demo's second act: the same Deployments under the stock scheduler and under Plimsoll."""

from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Table
from rich.text import Text

from plimsoll_policy.placement import HOT
from plimsoll_sandbox.demo.replay import Observed, Replay
from plimsoll_sandbox.demo.stretch import HOUR, Stretch
from plimsoll_sandbox.sandbox import Sandbox, Service

_BAR = 12  # characters for a node's whole CPU


def show_placement(
    console: Console, sandbox: Sandbox, extender: Service, stretch: Stretch, replay: Replay, source: str
) -> None:
    console.rule("2. Placing pods by real load, in a cluster of fixed size", align="left")
    console.print(
        f"The same {stretch.replicas.shape[1]} Deployments run on two equal sets "
        f"of {len(stretch.capacity)} nodes, "
        f"through {stretch.ticks * stretch.tick_s / HOUR:.3g} hours of usage and rollouts, sped up. "
        f"The usage is {source}. The first quarter is not scored."
    )
    errors = Console(stderr=True)
    with Progress(console=errors, transient=True, disable=not errors.is_terminal) as progress:
        task = progress.add_task("Replaying", total=stretch.ticks)

        def advance() -> None:
            progress.advance(task)
            done = int(progress.tasks[0].completed)
            if not errors.is_terminal and done % 6 == 0:
                errors.print(f"Replayed {done} of {stretch.ticks} samples")

        observed = replay.run(sandbox, advance)
    stock, plimsoll = observed["stock"], observed["plimsoll"]
    console.print(_loads(stock, plimsoll))
    console.print(f"A node is hot above {HOT[0]:.0%} of its CPU or {HOT[1]:.0%} of its memory.\n")
    for measure, theirs, ours in (
        ("on hot nodes", stock.hot_pods, plimsoll.hot_pods),
        ("without a node", stock.pending_pods, plimsoll.pending_pods),
    ):
        console.print(
            f"Pod-time {measure}: stock scheduler {theirs:.1f}%, Plimsoll {ours:.1f}%", style="bold"
        )
    irl, lpv = (extender.metric("plimsoll_placement_decisions_total", policy=name) for name in ("irl", "lpv"))
    console.print(f"Decisions: {irl:.0f} by the IRL policy, {lpv:.0f} by its LPV fallback\n")


def _loads(stock: Observed, plimsoll: Observed) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column("\nnode", justify="right")
    for name in ("stock scheduler", "Plimsoll"):
        table.add_column(f"{name}\nCPU █mean ░peak", no_wrap=True)
        for heading in ("mean", "peak", "hot"):
            table.add_column(f"\n{heading}", justify="right")
    for node in range(stock.load.shape[1]):
        table.add_row(str(node), *_cells(stock, node), *_cells(plimsoll, node))
    return table


def _cells(side: Observed, node: int) -> list[Text]:
    cpu, hot = side.load[:, node, 0], side.hot[:, node].mean()
    mean, peak = (round(_BAR * min(value, 1.25)) for value in (cpu.mean(), cpu.max()))
    cells = [
        "█" * mean + "░" * (peak - mean),
        f"{cpu.mean():.0%}",
        f"{cpu.max():.0%}",
        f"{hot:.0%}" if hot else "-",
    ]
    return [Text(cell, style="red" if hot else "green") for cell in cells]
