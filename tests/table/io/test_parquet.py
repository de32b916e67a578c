"""Parquet files and folders, Arrow and Avro, and the formats that are refused."""

import datetime as dt
import gzip
import io
import os
import pickle
import subprocess
import sys
import tarfile
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pyarrow.orc
import pyarrow.parquet as pq
import pytest

from neurotab import TableError
from neurotab.table import (
    Upload,
    infer_columns,
    join_scores,
    read_batches,
    read_table,
    write_batches,
)
from neurotab.table.io import footer, parquet

ROWS = pa.table({"n": range(12), "port": ["Bergen", "Århus", "Turku"] * 4})


def stored(table, **options):
    content = io.BytesIO()
    pq.write_table(table, content, **options)
    return content.getvalue()


def upload(table, **options):
    return Upload("t.parquet", stored(table, **options))


def fill(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else stored(content))
    return folder


def written(data, path):
    table = read_table(data, needed=["n"])
    write_batches(
        [join_scores(table, pl.DataFrame({"score": [0.5] * len(table)}))], path, like=table
    )
    return path


def test_a_part_is_known_by_its_contents(tmp_path):
    names = ["00007_0", "b.pq", "c.snappy", "part-2.PARQUET", "part-10", "_day=7/x"]
    fill(tmp_path, {name: ROWS.slice(2 * at, 2) for at, name in enumerate(names)})
    fill(tmp_path, {"_SUCCESS": b"", ".b.pq.crc": b"crc", "done": b"", "_metadata": ROWS})
    assert sorted(read_table(tmp_path).cells["n"]) == list(range(12))


def test_linked_folders_and_files_are_read(tmp_path):
    fill(tmp_path, {"t/q=1/a.parquet": ROWS[:4], "far/a.parquet": ROWS[4:8], "one": ROWS[8:]})
    (tmp_path / "t/q=2").symlink_to("../far")
    (tmp_path / "t/q=3").mkdir()
    (tmp_path / "t/q=3/a.parquet").symlink_to("../../one")
    cells = read_table(tmp_path / "t").cells
    assert cells.select("n", "q").rows() == [(n, str(n // 4 + 1)) for n in range(12)]


@pytest.mark.parametrize(
    ("target", "message"),
    [
        (".", "count twice"),
        ("..", "count twice"),
        ("q=1", "count twice"),
        ("q=1/a.parquet", "count twice"),
        ("gone", "Cannot read .*gone"),
        ("link", "Cannot read .*link"),
    ],
)
def test_a_link_that_would_repeat_or_lose_rows_is_refused(tmp_path, target, message):
    fill(tmp_path, {"t/q=1/a.parquet": ROWS})
    (tmp_path / "t/link").symlink_to(target)
    with pytest.raises(TableError, match=message):
        read_table(tmp_path / "t")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("late.csv", b"n,port\n12,Oslo\n"),
        ("q=2/more.json", b'{"n": 12}\n{"n": 13}\n'),
        ("00001_0", b"ORC\x11\x01"),
        ("b.csv.gz", gzip.compress(b"n\n1\n", mtime=0)),
        ("b.parquet", b""),
        ("b.parquet", stored(ROWS)[:-20]),
        ("00002_0", stored(ROWS)[:-20]),
    ],
)
def test_a_folder_with_other_data_or_a_broken_part_is_refused(tmp_path, name, content):
    with pytest.raises(TableError, match=name):
        read_table(fill(tmp_path, {"a.parquet": ROWS, name: content}))


def test_whatever_is_passed_over_is_named(tmp_path):
    others = {"README": b"Ports", "about.json": b'{"by": 1}', "_temporary/a.parquet": ROWS}
    table = read_table(fill(tmp_path, {"a.parquet": ROWS} | others))
    (note,) = table.notes
    assert len(table) == 12 and all(name.split("/")[0] in note for name in others)


@pytest.mark.parametrize("named", ["", "t", "t/data", "t/data/q=1"])
@pytest.mark.parametrize(
    ("log", "what"),
    [
        ("_delta_log/00000000000000000001.json", "Delta Lake"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("metadata/v2.metadata.json", "Iceberg"),
    ],
)
def test_a_table_format_is_refused_by_name(tmp_path, log, what, named):
    fill(tmp_path, {"t/data/q=1/a.parquet": ROWS, f"t/{log}": b"{}"})
    with pytest.raises(TableError, match=what):
        read_table(tmp_path / named)


def test_parts_may_gain_columns_and_widen_types(tmp_path):
    later = pa.table({"port": ["Oslo"], "n": [0.5], "berth": [3]})
    table = read_table(fill(tmp_path, {"a.parquet": ROWS[:1], "b.parquet": later}))
    assert table.cells.rows() == [(0.0, "Bergen", None), (0.5, "Oslo", 3)]
    assert "lack 'berth'" in table.notes[0]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"n": [1], "ship": ["Ida"], "tons": [3]}, "more than one table"),
        ({"n": [dt.date(2021, 5, 6)], "port": ["Oslo"]}, "'n': .*a.parquet.*Int64.*Date"),
        ({"n": [1], "port": [{"name": "Oslo"}]}, "column 'port'"),
    ],
)
def test_parts_that_do_not_belong_together_are_refused(tmp_path, other, message):
    with pytest.raises(TableError, match=message):
        read_table(fill(tmp_path, {"a.parquet": ROWS, "b.parquet": pa.table(other)}))


@pytest.mark.parametrize("group", [1, 7, 25, 1000])
@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_every_row_comes_out_however_pages_and_groups_are_cut(monkeypatch, group, version):
    monkeypatch.setattr(parquet, "BATCH_CELLS", 30)
    cells = {
        "stops": [list(range(n % 4)) or None for n in range(60)],
        "n": list(range(60)),
        "log": [str(n) * 400 for n in range(60)],
    }
    options = {"data_page_size": 1, "write_batch_size": 4, "write_page_checksum": True}
    file = upload(pa.table(cells), row_group_size=group, data_page_version=version, **options)
    batches = list(read_batches(file))
    assert pl.concat(batch.cells for batch in batches).to_dict(as_series=False) == cells
    assert max(map(len, batches)) <= 15


FREQUENCIES = ["M", "2M", "Q", "Q-MAR", "Y", "Y-JUN", "W", "W-WED", "D", "h", "min", "s"]
ODD_COLUMNS = {
    **{f: pd.period_range("1969-12-29", periods=12, freq=f) for f in FREQUENCIES},
    "interval": pd.interval_range(0, 12),
    "left": pd.interval_range(0.5, 12.5, closed="left"),
    "decimal": [Decimal(n) / 4 + Decimal("0.00") for n in range(12)],
    "uuid": [uuid.uuid5(uuid.NAMESPACE_OID, str(n)) for n in range(12)],
}


@pytest.mark.parametrize("name", ODD_COLUMNS)
def test_an_extension_type_reads_as_pandas_writes_it_and_comes_back(tmp_path, name):
    frame = pd.DataFrame({"n": range(12), "odd": ODD_COLUMNS[name]})
    expected = [str(cell) for cell in frame["odd"]]
    frame.to_parquet(path := tmp_path / "t.parquet")
    for data in (path, frame, pl.read_parquet(path)):
        assert read_table(data).column("odd").cast(pl.String).to_list() == expected
    assert pd.read_csv(written(path, tmp_path / "o.csv"), dtype=str)["odd"].tolist() == expected
    assert pd.read_json(written(path, tmp_path / "o.json"), dtype=False)["odd"].tolist() == expected
    back = pd.read_parquet(written(path, tmp_path / "o.parquet"))["odd"].tolist()
    assert back == [cell.bytes if name == "uuid" else cell for cell in frame["odd"]]
    written(path, tmp_path / "o.xlsx")
    infer_columns(read_table(path))


@pytest.mark.parametrize("offset", ["+05:30", "+05:45", "-03:30", "+02:00"])
def test_a_fixed_offset_keeps_its_moments(tmp_path, capfd, offset):
    moments = pd.date_range("2021-06-01 08:00", periods=12, tz=offset)
    frame, environment = pd.DataFrame({"n": range(12), "at": moments}), dict(os.environ)
    frame.assign(all=[[moment] for moment in moments]).to_parquet(path := tmp_path / "t.parquet")
    back = pd.read_parquet(written(path, tmp_path / "o.parquet"))["at"]
    assert back.tolist() == moments.tolist()
    assert offset == "-03:30" or back[0].isoformat() == moments[0].isoformat()
    days = [moment.timestamp() / 86_400 for moment in moments]
    for data in (path, frame):
        np.testing.assert_allclose(
            infer_columns(read_table(data), exclude=["n"]).values[:, 0], days
        )
    assert not capfd.readouterr().err and os.environ == environment


def test_bytes_are_text_and_come_back_as_bytes(tmp_path):
    ports = [port.encode() for port in ROWS["port"].to_pylist()]
    frame = pd.DataFrame({"n": range(12), "port": ports, "scan": [b"\xff\x00", b"ok"] * 6})
    frame.to_parquet(path := tmp_path / "t.parquet")
    expected = infer_columns(read_table(upload(ROWS)), exclude=["n"])
    for data in (path, frame, pl.read_parquet(path), frame.to_dict("records")):
        typed = infer_columns(read_table(data), exclude=["n", "scan"])
        assert typed.schema == expected.schema and (typed.values == expected.values).all()
    back = pd.read_parquet(written(path, tmp_path / "o.parquet"))
    assert back[["port", "scan"]].equals(frame[["port", "scan"]])


@pytest.mark.parametrize("store_schema", [False, True])
def test_int96_times_keep_their_century(store_schema):
    ends = [dt.datetime(9999, 12, 31, 23, 59, 59, 999_999), dt.datetime(1601, 1, 1), None]
    table = pa.table({"ends": ends, "lease": [{"ends": end} for end in ends]})
    file = upload(table, use_deprecated_int96_timestamps=True, store_schema=store_schema)
    assert read_table(file).cells.rows() == list(zip(ends, ends, strict=True))


@pytest.mark.parametrize("suffix", ["csv", "json", "xlsx", "parquet"])
def test_a_column_that_is_not_needed_never_stops_a_run(tmp_path, suffix):
    forever = pa.array([2**31 - 1, 0], pa.date32())
    odd = {
        "until": forever,
        "spans": pa.ListArray.from_arrays([0, 1, 2], forever),
        "keys": [[b"\xff"], []],
        "seal": [{"key": b"\xff", "n": 1}, None],
        "tags": pa.array([[("a", b"\xfe")], None], pa.map_(pa.string(), pa.binary())),
        "flag": pa.array([1, 0], pa.bool8()),
        "extra": pa.array(["{}", "[1]"], pa.json_()),
        "nothing": pa.nulls(2),
    }
    file = upload(pa.table({"n": [4, 5]} | odd))
    back = read_table(written(file, tmp_path / f"o.{suffix}"), needed=["n"])
    assert back.column("n").cast(pl.Int64).to_list() == [4, 5]
    assert back.column("until").to_physical().cast(pl.String)[0] == "2147483647"
    with pytest.raises(TableError, match="'until', data row 1"):
        infer_columns(read_table(file, needed=["n"]))
    infer_columns(read_table(file, needed=["n"]), ignore=["until", "spans"])


def test_a_decimal_that_polars_cannot_hold_stops_only_those_who_need_it():
    file = upload(pa.table({"n": [4], "huge": pa.array([Decimal(1)], pa.decimal256(76, 38))}))
    table = read_table(file, needed=["n"])
    assert table.cells.rows() == [(4,)] and "'huge'" in table.notes[0]
    with pytest.raises(TableError, match=r"'huge'.*38 digits"):
        read_table(file, needed=["huge"])


@pytest.mark.parametrize("write", ["write_ipc", "write_ipc_stream", "write_avro"])
def test_arrow_and_avro_are_read(write):
    getattr(pl.from_arrow(ROWS), write)(content := io.BytesIO())
    whole = content.getvalue()
    assert read_table(Upload("t", whole)).cells.to_dicts() == ROWS.to_pylist()
    with pytest.raises(TableError, match="damaged"):
        read_table(Upload("t", whole[: len(whole) * 3 // 4]))


def test_pandas_feather_is_read_with_its_offsets(tmp_path):
    moments = pd.date_range("2021-06-01", periods=3, tz="+09:30")
    pd.DataFrame({"at": moments}).to_feather(path := tmp_path / "t.feather")
    assert read_table(path).cells["at"].to_list() == moments.tolist()


def as_tar(stream):
    with tarfile.open(fileobj=stream, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("t.csv"))


@pytest.mark.parametrize(
    ("what", "write"),
    [
        ("Stata", lambda to: pd.DataFrame({"n": [1]}).to_stata(to, version=114)),
        ("Stata", lambda to: pd.DataFrame({"n": [1]}).to_stata(to, version=118)),
        ("pickle", lambda to: pickle.dump(ROWS.to_pydict(), to)),
        ("NumPy", lambda to: np.save(to, np.ones(3))),
        ("ORC", lambda to: pyarrow.orc.write_table(ROWS, to)),
        ("tar", as_tar),
        ("SPSS", lambda to: to.write(b"$FL2@(#) SPSS DATA FILE\xff")),
        ("SAS", lambda to: to.write(bytes(12) + b"\xc2\xea\x81\x60")),
        ("HDF5", lambda to: to.write(b"\x89HDF\r\n\x1a\n")),
        ("binary", lambda to: to.write(np.random.default_rng(0).bytes(500))),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_another_format_is_named_and_the_formats_are_listed(what, write, encoding):
    write(content := io.BytesIO())
    with pytest.raises(TableError, match=rf"{what}.*CSV, Excel, Parquet, JSON") as caught:
        read_table(Upload("t.dat", content.getvalue()), encoding=encoding)
    assert "cp1252" not in str(caught.value)


@pytest.mark.parametrize("header", ["ORCID", "FEA1", "PAR1", "Obj", "ARROW1", "RDX2,b"])
def test_a_header_that_looks_like_a_mark_is_text(header):
    line = "1," * header.count(",") + "1,2\n"
    assert len(read_table(Upload("t.csv", f"{header},y\n{line}{line}".encode()))) == 2


DAMAGING = """
import io, polars as pl
from neurotab import TableError
from neurotab.table.io.parquet import Part, read_parquet

frame = pl.DataFrame({"a": [3, None, 4] * 4, "b": ["x", "yy", None] * 4, "c": [[1], [], None] * 4})
frame.write_parquet(content := io.BytesIO(), compression="uncompressed", statistics=False)
whole = content.getvalue()
for at in range(4, len(whole)):
    for damage in (b"\\x7f", b"\\x02", b"\\xfe\\xff\\xff\\xff\\x07"):
        damaged = whole[:at] + damage + whole[at + len(damage) :]
        try:
            print(sum(map(len, read_parquet("t", [Part("t", damaged)], ()))))
        except TableError:
            print("refused")
"""


def test_damage_at_any_byte_gives_every_row_or_a_refusal_and_never_an_abort():
    command, quiet = [sys.executable, "-c", DAMAGING], os.environ | {"RUST_BACKTRACE": "0"}
    ran = subprocess.run(command, capture_output=True, text=True, env=quiet)
    assert ran.returncode == 0, ran.stderr[-2000:]
    assert set(ran.stdout.split()) == {"12", "refused"}


def test_too_many_columns_are_refused():
    names = [f"c{at}" for at in range(20_001)]
    table = pa.Table.from_arrays([pa.array([], pa.int8())] * len(names), names)
    with pytest.raises(TableError, match="20,001 columns"):
        read_table(upload(table, store_schema=False))


def test_a_small_file_that_stands_for_a_huge_table_is_refused(monkeypatch):
    repeated = pa.DictionaryArray.from_arrays(pa.array([0] * 100_000), ["x" * 100_000])
    with pytest.raises(TableError, match="10,000 times its size"):
        read_table(upload(pa.table({"text": repeated}), store_schema=False))
    monkeypatch.setattr(footer, "MAX_PAGE_BYTES", 10**6)
    with pytest.raises(TableError, match="page that unpacks to over 1 MB"):
        read_table(upload(pa.table({"list": [[0] * 200_000]})))
