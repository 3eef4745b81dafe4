"""Makes a DATA folder for the other benchmarks from public downloads. docs/reference/traces.md lists them.

    python benchmarks/public_data.py DATA --google GCD_VMs --bitbrains rnd/2013-8 --helios Earth_vcs \\
        --cerit wagap-2013.swf --snowflake hourly_normalized.parquet

Each download that is named becomes a table in DATA/sources. Each table there then gives its traces, by the
`plimsoll trace compose` command that is printed. The settings follow those of the benchmark traces, which
were drawn by another program, so figures will differ.
"""

import argparse
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

DAY, STEP = 86_400, 300
PADDED = "--request 3 --memory-request 1.4 --guaranteed 0.1 --wander 0.15"
TRACES = {
    "placement/bitbrains-busy": "--load 0.55",
    "placement/bitbrains-padded": "--load 0.45 --request 1.3 --seed 2",
    "placement/google-busy": "--load 0.55",
    "placement/google-dense": "--load 0.66 --request 0.85",
    "elastic/bitbrains-padded": f"--load 0.3 {PADDED}",
    "elastic/google-padded": f"--load 0.3 {PADDED}",
    "elastic/google-memory": f"--load 0.2 --gib-per-core 6 {PADDED}",
    "quota/cerit": "",
    "quota/helios": "",
    "quota/snowflake": "",
}


def usage_table(series: dict[str, np.ndarray]) -> pd.DataFrame:
    return pd.concat(
        pd.DataFrame(values, columns=["cpu", "memory"]).assign(
            workload=name, time=STEP * np.arange(len(values))
        )
        for name, values in sorted(series.items())
    )


def demand_table(tenants: pd.DataFrame) -> pd.DataFrame:
    """Takes a column for each tenant, by date. Tenants that never want anything are left out."""
    table = tenants.fillna(0).loc[:, tenants.max() > 0].round(2).rename(columns=str.lower)
    return table.set_axis((table.index - table.index[0]).total_seconds().astype(int)).rename_axis("time")


def google(folder: Path) -> pd.DataFrame:
    """A file vm_JOB_DAY holds one day. Each job's longest run of days is kept, if that is five or more."""
    days: defaultdict[str, dict[int, Path]] = defaultdict(dict)
    for path in folder.glob("vm_*_*"):
        _, job, day = path.stem.split("_")
        days[job][int(day)] = path
    series = {}
    for job, paths in days.items():
        numbers = np.array(sorted(paths))
        run = max(np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1), key=len)
        if len(run) >= 5:
            series[job] = np.concatenate([np.loadtxt(paths[day]) for day in run])
    return usage_table(series)


def bitbrains(folder: Path) -> pd.DataFrame:
    """The first 28 days of each VM that has them, and averages over 50 MHz."""
    series = {}
    for path in folder.glob("*.csv"):
        table = pd.read_csv(path, sep=";").rename(columns=str.strip)
        seconds = table["Timestamp [ms]"] - table["Timestamp [ms]"].iloc[0]  # despite its name
        columns = ("CPU usage [MHZ]", "Memory usage [KB]")
        values = np.column_stack([np.interp(range(0, 28 * DAY, STEP), seconds, table[c]) for c in columns])
        if seconds.max() >= 28 * DAY - STEP and values[:, 0].mean() > 50:
            series[path.stem] = values
    return usage_table(series)


def helios(folder: Path) -> pd.DataFrame:
    """The running and queued GPUs of each team."""
    teams = {}
    for path in sorted(folder.glob("*/cluster_sequence_vc.csv")):
        table = pd.read_csv(path, index_col="time", parse_dates=True)
        teams[path.parent.name] = table["running_gpu_num"] + table["pending_gpu_num"]
    return demand_table(pd.DataFrame(teams).loc["2020-05":"2020-05"].resample("15min").mean())


def cerit(path: Path) -> pd.DataFrame:
    """The CPUs that each user would have run in the first 55 days, had no job waited."""
    rows = [line.split() for line in path.read_text().splitlines() if line.strip() and line[0] != ";"]
    jobs = np.array([[int(row[field]) for field in (1, 3, 4, 11)] for row in rows])
    edges = jobs[:, 0].min() + np.arange(0, 55 * DAY + 1, 900)
    users: defaultdict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(edges) - 1))
    for submitted, seconds, cpus, user in jobs[(jobs[:, 1:3] > 0).all(axis=1)]:
        users[f"t{user}"] += cpus * np.diff(edges.clip(submitted, submitted + seconds)) / 900
    return demand_table(pd.DataFrame(users, index=pd.to_datetime(edges[:-1], unit="s")))


def snowflake(path: Path) -> pd.DataFrame:
    """Each region's VMs of one type stand in for a tenant, from March to May 2022."""
    table = pd.read_parquet(path)
    table["pool"] = "r" + table["REGION_NUM"].astype(str) + "-" + table["INSTANCE_TYPE"].astype(str)
    table["hour"] = pd.to_datetime(table["USAGE_HOUR"], utc=True)
    pools = table.pivot_table(index="hour", columns="pool", values="NORM_USAGE", aggfunc="sum")
    return demand_table(pools.loc["2022-03":"2022-05"].asfreq("h"))


CONVERTERS = {convert.__name__: convert for convert in (google, bitbrains, helios, cerit, snowflake)}


def source_of(data: Path, name: str) -> Path:
    is_usage = name in ("google", "bitbrains")
    return data / "sources" / (f"usage-{name}.parquet" if is_usage else f"demand-{name}.csv.gz")


def convert(data: Path, name: str, download: Path) -> Path:
    table, source = CONVERTERS[name](download), source_of(data, name)
    source.parent.mkdir(parents=True, exist_ok=True)
    if source.suffix == ".parquet":
        table.to_parquet(source, index=False)
    else:
        table.to_csv(source)
    return source


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    for name, converter in CONVERTERS.items():
        parser.add_argument(f"--{name}", type=Path, help=converter.__doc__)
    options = parser.parse_args()
    for name in CONVERTERS:
        if download := getattr(options, name):
            try:
                print(f"Wrote {convert(options.data, name, download)}")
            except (OSError, ValueError, LookupError, TypeError) as error:
                parser.error(f"{download} is not the download that --{name} takes: {error}")
    if not any(source_of(options.data, name).exists() for name in CONVERTERS):
        parser.error(f"name a download, as {options.data / 'sources'} holds no table yet")
    for trace, flags in TRACES.items():
        source = source_of(options.data, Path(trace).name.partition("-")[0])
        if source.exists():
            kind = "quota" if trace.startswith("quota") else "placement"
            command = ["trace", "compose", kind, str(source), f"--out={options.data / trace}", *flags.split()]
            print("plimsoll", *command, flush=True)
            if status := subprocess.call([sys.executable, "-m", "plimsoll_cli", *command]):
                sys.exit(status)


if __name__ == "__main__":
    main()
