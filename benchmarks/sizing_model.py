"""Composes the sizing training traces, and fits the shipped margins on them.

python benchmarks/sizing_model.py DATA MODELS

DATA holds sources/usage-*.parquet. A quarter of their workloads is left out.
"""

import argparse
from pathlib import Path

from placement_models import plimsoll

# No HPAs, whose pods' CPU follows other rules. By source, the share of services that keep office hours.
ESTATES = (("traffic", 0.9), ("traffic", 0.1), ("bitbrains", 0.1), ("google", 0.1))
CAUTION = 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("models", type=Path)
    args = parser.parse_args()
    (args.models / "traces").mkdir(parents=True, exist_ok=True)
    traces = []
    for seed, (source, office) in enumerate(ESTATES, start=201):
        traces.append(args.models / f"traces/estate-{source}-{seed}")
        options = ["--services=50", "--hpa=0", f"--office={office}", "--split=train", f"--seed={seed}"]
        if not traces[-1].exists():
            series = args.data / f"sources/usage-{source}.parquet"
            plimsoll("trace", "compose", "estate", series, *options, f"--out={traces[-1]}")
    plimsoll("train", "sizing", *traces, "--caution", CAUTION, "--out", args.models / "sizing.safetensors")


if __name__ == "__main__":
    main()
