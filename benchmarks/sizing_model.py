"""Composes the sizing training traces, and fits the shipped margins on them.

python benchmarks/sizing_model.py DATA MODELS

DATA holds sources/usage-*.parquet. A quarter of their workloads is left out.
"""

import argparse
from pathlib import Path

from placement_models import plimsoll

PADDED = ["--load=0.3", "--request=3", "--memory-request=1.4", "--guaranteed=0.1", "--wander=0.15"]
CAUTION = 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("models", type=Path)
    args = parser.parse_args()
    (args.models / "traces").mkdir(parents=True, exist_ok=True)
    traces = []
    for seed, source in enumerate(2 * ["google", "bitbrains"], start=201):
        traces.append(args.models / f"traces/padded-{source}-{seed}")
        options = [
            *PADDED,
            "--nodes=50",
            "--days=4",
            "--split=train",
            f"--seed={seed}",
            f"--out={traces[-1]}",
        ]
        if not traces[-1].exists():
            plimsoll("trace", "compose", "placement", args.data / f"sources/usage-{source}.parquet", *options)
    plimsoll("train", "sizing", *traces, "--caution", CAUTION, "--out", args.models / "sizing.safetensors")


if __name__ == "__main__":
    main()
