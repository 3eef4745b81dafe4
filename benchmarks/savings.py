"""Prints the first table of docs/methods/sizing.md: the bill of three padded clusters under each autoscaler.

python benchmarks/savings.py DATA

DATA holds sources/usage-*.parquet. The clusters are made of the workloads that training never saw.
"""

import argparse
from pathlib import Path

import numpy as np
from placement_common import composed

from plimsoll_policy.placement import load_model
from plimsoll_simulation.placement import AUTOSCALERS, replay_policies

PADDED = {"load": 0.4, "request": 3, "memory_request": 1.4, "guaranteed": 0.1, "wander": 0.15, "days": 4}
CLUSTERS = [("bitbrains-busy", 2.6), ("google-busy", 2.6), ("google-busy", 6)]  # source, GiB for each core
STACKS = {"default": "Stock", "vpa+packed": "VPA, MostAllocated", "irl+pack+sizing+moves": "Plimsoll"}
MEASURES = {"cores": ".0f", "hot_pods": ".2f", "moves": ".2f", "resizes": ".1f"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    traces = [
        composed(data, like, seed, gib_per_core=gib, **PADDED)
        for seed, (like, gib) in enumerate(CLUSTERS, 301)
    ]
    for autoscaler in "karpenter", "cluster-autoscaler":
        runs = [
            replay_policies(trace, list(STACKS), model=load_model(), autoscaler=AUTOSCALERS[autoscaler])
            for trace in traces
        ]
        for name, title in STACKS.items():
            cells = (
                format(np.mean([run[name].measures[measure] for run in runs]), digits)
                for measure, digits in MEASURES.items()
            )
            print(f"|{autoscaler}|{title}|{'|'.join(cells)}|", flush=True)


if __name__ == "__main__":
    main()
