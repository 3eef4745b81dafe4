import gzip
import io
import re
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from plimsoll_traces import FOREVER, TraceError, read_placement, read_quota, reading_placement
from plimsoll_traces.tables import files
from plimsoll_traces.tables.spelling import parse_number
from tests.traces.samples import PLACEMENT, QUOTA, content, write_tables

EPOCH = 1_772_355_600
TIMES = ("time", "created", "ended")


def with_times(spell):
    def change(text):
        table = pd.read_csv(io.StringIO(text), dtype=str)
        for column in table.columns.intersection(TIMES):
            table[column] = [spell(EPOCH + int(time)) for time in table[column]]
        return table.to_csv(index=False)

    return change


def header(change):
    return lambda text: change(text.partition("\n")[0]) + "\n" + text.partition("\n")[2]


def quantities(text):
    for plain, quantity in {"2147483648": "2Gi", "1610612736": "1.5Gi", "268435456": "256 MiB"}.items():
        text = text.replace(plain, quantity)
    return text.replace(",0.5,", ",500m,").replace(",2.25", ",2250m")


SPELLINGS = {
    "a BOM and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old Mac line ends": lambda text: text.replace("\n", "\r"),
    "UTF-16 with tabs": lambda text: text.replace(",", "\t").encode("utf-16"),
    "semicolons": lambda text: text.replace(",", ";"),
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "quoted decimal commas": lambda text: re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', text),
    "thousands separators": lambda text: text.replace("1073741824", '"1,073,741,824"'),
    "capitals and spaces in the header": header(lambda line: line.replace("_", " ").title()),
    "keywords in another case": lambda text: text.replace("Job", "JOB").replace(",cpu,", ",CPU,"),
    "blank rows": lambda text: text.replace("\n", "\n\n   \n,,\n"),
    "a title row in Windows-1252": lambda text: f"Exporté; time: 9:00\n\n{text}".encode("cp1252"),
    "spaces around cells": lambda text: text.replace(",", " , "),
    "an unknown column": lambda text: text.replace("\n", ",remark\n"),
    "Kubernetes quantities": quantities,
    "Unix seconds": with_times(str),
    "Unix milliseconds": with_times(lambda time: time * 1000),
    "ISO times": with_times(lambda time: f"{datetime.fromtimestamp(time, UTC):%Y-%m-%dT%H:%M:%SZ}"),
    "ISO times with no zone": with_times(lambda time: f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M}"),
    "ISO times in several zones": with_times(
        lambda time: datetime.fromtimestamp(time, timezone(timedelta(hours=time % 7))).isoformat()
    ),
}
KINDS = pytest.mark.parametrize(
    ("read", "tables"), [(read_placement, PLACEMENT), (read_quota, QUOTA)], ids=["placement", "quota"]
)


def test_a_clean_placement_trace_gives_its_numbers(tmp_path):
    trace = read_placement(write_tables(tmp_path, PLACEMENT))
    assert (trace.step, trace.steps) == (300, 3)
    assert trace.nodes.capacity.tolist() == [[4, 16 * 2**30], [7.5, 32 * 2**30]]
    assert trace.pods.request.tolist() == [[0.5, 2**31], [1.25, 2**29]]
    assert [part.tolist() for part in trace.usage.at(1)] == [[0, 1], [[1.125, 2**30], [2, 2**28]]]
    assert trace.replicated.tolist() == [True, False]


def test_a_clean_quota_trace_gives_its_numbers(tmp_path):
    trace = read_quota(write_tables(tmp_path, QUOTA))
    assert trace.tenants == ("blue", "red")
    assert trace.demand[..., 0].tolist() == [[0, 10.5], [2.25, 12], [0, 25]]
    assert trace.present[:, 0].tolist() == [False, True, False]
    assert trace.capacity[:, 0].tolist() == [40, 40, 60.5]


@KINDS
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_an_export_gives_the_same_trace_as_a_clean_file(tmp_path, read, tables, spelling):
    changed = {name: SPELLINGS[spelling](text) for name, text in tables.items()}
    clean = read(write_tables(tmp_path / "clean", tables))
    assert content(read(write_tables(tmp_path / "export", changed))) == content(clean)


@KINDS
def test_parquet_with_timestamps_and_categories_gives_the_same_trace(tmp_path, read, tables):
    for name, text in tables.items():
        table = pd.read_csv(io.StringIO(text))
        for column in table.columns.intersection(TIMES):
            table[column] = pd.to_datetime(table[column] + EPOCH, unit="s", utc=True)
        table = table.astype(dict.fromkeys(table.columns.intersection(["pod", "tenant"]), "category"))
        table.rename(columns=str.upper).to_parquet(tmp_path / f"{name.title()}.PARQUET")
    trace = read(tmp_path)
    assert content(trace) == content(read(write_tables(tmp_path / "clean", tables)))
    assert trace.origin == EPOCH


def test_a_compressed_table_is_read(tmp_path):
    clean = content(read_quota(write_tables(tmp_path, QUOTA)))
    (tmp_path / "tenants.csv").unlink()
    (tmp_path / "tenants.csv.gz").write_bytes(gzip.compress(QUOTA["tenants"].encode()))
    assert content(read_quota(tmp_path)) == clean


@pytest.mark.parametrize(
    ("table", "old", "new", "message"),
    [
        ("usage", "0.75", "n/a", "usage.csv, row 5, column cpu: 'n/a' is not a number"),
        ("usage", "0.75", "", "usage.csv, row 5, column cpu: the cell is empty"),
        ("usage", "0.75", "-1", "row 5, column cpu: '-1' is negative"),
        ("usage", "0.75", "2Gi", "row 5, column cpu: '2Gi' is over the limit"),
        ("usage", "0.75", '"1,234"', "row 5, column cpu: '1,234' could be a fraction or thousands"),
        ("usage", "0.75", '"0,75"', "row 3, column cpu: '1.125' could be a fraction or thousands"),
        ("usage", "0.75", "0,75", "row 5: it has 5 cells and the header has 4"),
        ("usage", "sum-1,600", "\n\nsum-2,600", "row 8, column pod: 'sum-2' is not in pods.csv"),
        ("usage", "sum-1,600", "sum-1,607", "row 6, column time: this time is out of line"),
        ("usage", "sum-1,600", "sum-1,10m", "row 6, column time: '10m' is not seconds"),
        ("usage", "sum-1,600", "sum-1,300", "row 6, column cpu: row 4 has another value"),
        ("usage", "sum-1,600", "sum-1,01/02/2026 09:00", "could be day first or month first"),
        ("pods", "300,900", f"300,{EPOCH}", "pods.csv, row 3, column ended: this time is a date"),
        ("pods", "300,900", "300,0", "pods.csv, row 3, column ended: it is before created"),
        ("pods", "sum-1", "web-1", "pods.csv, row 3, column name: 'web-1' is in row 2 too"),
        ("pods", "shop", "\x1b[31mshop", "row 2, column namespace: '\\x1b[31mshop' is not a name"),
        ("pods", "shop", '"shop', "pods.csv, row 2: a quote is not closed"),
        ("pods", ",0,1073741824", "", "pods.csv, row 3: it has 8 cells and the header has 10"),
        ("pods", "shop", "=shop", "row 2, column namespace: '=shop' is not a name"),
        (
            "tenants",
            "900,blue",
            "3,blue,cpu,8,2\n903,blue",
            "row 4, column time: it is off the time of row 2",
        ),
        ("tenants", "900,blue,cpu", "901,red,memory", "row 4, column time: it is off the time of row 3"),
        ("nodes", "east", "-", "'-' is not a name: if there is none, leave the cell empty"),
        ("pods", "kind,", "sort,", "pods.csv has no column kind"),
        ("nodes", "zone", "CPU", "nodes.csv has no column zone"),
        ("nodes", ",pods", ",CPU", "more than one column 'cpu'"),
        ("nodes", "b,west", "Total,", "row 3, column name: 'Total' looks like a row of totals"),
        ("nodes", PLACEMENT["nodes"], "", "nodes.csv is empty"),
        ("tenants", "900,blue,cpu", "900,blue,gpu", "row 4, column resource: 'gpu' is not in capacity.csv"),
        ("tenants", "900,blue", "900,red", "row 4, column asked: row 3 has another value"),
        (
            "capacity",
            "\n0,",
            "\n900,",
            "capacity.csv, row 2, column time: the first capacity of 'cpu' is later",
        ),
    ],
)
def test_a_fault_is_named_by_file_row_and_column(tmp_path, monkeypatch, table, old, new, message):
    monkeypatch.setattr(files, "_CSV_BATCH", 2)  # rows are numbered across batches
    read, tables = (read_placement, PLACEMENT) if table in PLACEMENT else (read_quota, QUOTA)
    with pytest.raises(TraceError, match=re.escape(message)):
        read(write_tables(tmp_path, tables, **{table: tables[table].replace(old, new)}))


def test_times_with_and_without_a_zone_do_not_mix(tmp_path):
    tables = {name: SPELLINGS["ISO times"](text) for name, text in PLACEMENT.items()}
    with pytest.raises(TraceError, match=r"pods.csv, row 2, column created: .* has no time zone"):
        read_placement(write_tables(tmp_path, tables, pods=tables["pods"].replace("Z", "")))


def test_two_copies_of_a_table_are_not_chosen_between(tmp_path):
    (write_tables(tmp_path, QUOTA) / "tenants.parquet").touch()
    with pytest.raises(TraceError, match=r"both tenants.csv and tenants.parquet"):
        read_quota(tmp_path)


def test_a_table_past_its_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(reading_placement, "MAX_NODES", 1)
    with pytest.raises(TraceError, match="over the limit of 1 rows"):
        read_placement(write_tables(tmp_path, PLACEMENT))


def test_harmless_extra_rows_are_left_out_with_a_note(tmp_path):
    usage = PLACEMENT["usage"] + "sum-1,600,0.1,268435456\nsum-1,0,9,9\n"
    trace = read_placement(write_tables(tmp_path / "extra", PLACEMENT, usage=usage))
    assert content(trace) == content(read_placement(write_tables(tmp_path / "clean", PLACEMENT)))
    assert len(trace.provenance.notes) == 2


def test_a_pod_with_no_end_runs_until_the_usage_ends(tmp_path):
    trace = read_placement(write_tables(tmp_path, PLACEMENT, pods=PLACEMENT["pods"].replace(",900,", ",,")))
    assert trace.pods.ended.tolist() == [900, 900]


def test_a_later_format_asks_for_an_upgrade(tmp_path):
    (write_tables(tmp_path, QUOTA) / "trace.json").write_text('{"format_version": 99, "origin": "new"}')
    with pytest.raises(TraceError, match=r"format version 99.*upgrade"):
        read_quota(tmp_path)


def test_format_1_stays_readable():
    folder = Path(__file__).with_name("format-1")
    trace = read_placement(folder)
    assert trace.origin == EPOCH
    assert trace.nodes.ended.tolist() == [FOREVER, 600]
    assert trace.pods.node.tolist() == [0, 1, 0]
    assert trace.pinned.tolist() == [False, False, True]
    assert trace.allowed_nodes[trace.pods.allowed].tolist() == [[True, False], [True, True], [True, True]]
    assert (trace.pods.priority.tolist(), trace.pods.max_wait[1]) == ([100, 0, 0], 600)
    assert read_quota(folder).provenance.credit == ("Made up",)


@given(st.integers(0, 10**12), st.integers(0, 99), st.sampled_from([",.", ".,", " ,", "'.", "\u00a0,"]))
def test_a_number_with_both_marks_reads_as_itself(whole, cents, marks):
    text = f"{whole:,}".replace(",", marks[0]) + f"{marks[1]}{cents:02}"
    assert parse_number(text)[0] == pytest.approx(whole + cents / 100, rel=1e-14)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150)
@given(
    st.sampled_from([*PLACEMENT, *QUOTA]),
    st.floats(0, 1),
    st.integers(0, 9),
    st.text('019e-.,;"\n\0 mGé', max_size=9),
)
def test_any_edit_is_read_or_refused_with_a_message(tmp_path, table, where, cut, typed):
    read, tables = (read_placement, PLACEMENT) if table in PLACEMENT else (read_quota, QUOTA)
    text, at = tables[table], int(where * len(tables[table]))
    try:
        trace = read(write_tables(tmp_path, tables, **{table: text[:at] + typed + text[at + cut :]}))
    except TraceError as error:
        assert str(tmp_path) in str(error)
    else:
        assert trace.steps > 0


def test_spaces_after_a_closing_quote_are_ignored(tmp_path):
    padded = PLACEMENT["nodes"].replace("a,east", '"a" , "east"  ').replace("110\n", '"110" \n')
    clean = read_placement(write_tables(tmp_path / "clean", PLACEMENT))
    assert content(read_placement(write_tables(tmp_path / "padded", PLACEMENT, nodes=padded))) == content(
        clean
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["é", "Zürich–Süd", "ñ ¤€", "€baa"])
@pytest.mark.parametrize("rows", [2, 45_000])
def test_a_name_is_spelled_alike_in_every_encoding(tmp_path, encoding, name, rows):
    lines = (f"{900 * row},{name},cpu,20.000000,10.500000\n" for row in range(rows))
    tenants = '"time",tenant,resource,asked,demand\n' + "".join(lines)
    assert read_quota(write_tables(tmp_path, QUOTA, tenants=tenants.encode(encoding))).tenants == (name,)
