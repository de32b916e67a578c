"""Time reading and typing a synthetic CSV against `polars.read_csv`, and show how the cost grows.

python benchmarks/reading.py            # a million rows, then a tenth of the rows or columns
python benchmarks/reading.py --stream   # peak memory while streaming 2 and 20 million rows
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl

from neurotab.table import infer_columns, read_batches, read_table


def customers(rows: int, copies: int = 1) -> pl.DataFrame:
    """Return a synthetic table of 12 columns, `copies` times side by side."""
    rng = np.random.default_rng(0)
    columns = {}
    for copy in range(copies):
        one = {
            "customer_id": rng.permutation(rows) + 15_000_000,
            "country": pl.Series(["France", "Spain", "Germany"])[rng.integers(3, size=rows)],
            "plan": pl.Series([f"plan {n}" for n in range(40)])[rng.integers(40, size=rows)],
            "joined": pl.Series(rng.integers(15_000, 20_000, size=rows)).cast(pl.Date),
            "score": rng.integers(350, 850, size=rows),
            "age": rng.integers(18, 90, size=rows),
            "products": rng.integers(1, 5, size=rows),
            "active": rng.integers(2, size=rows),
            "balance": rng.uniform(0, 250_000, size=rows).round(2),
            "salary": rng.lognormal(11, 0.5, size=rows).round(2),
            "usage": pl.Series(rng.normal(size=rows).round(4)).scatter(range(0, rows, 20), None),
            "left": rng.integers(2, size=rows),
        }
        columns |= {f"{copy}_{name}": cells for name, cells in one.items()}
    return pl.DataFrame(columns)


def write(path: Path, rows: int, copies: int = 1) -> None:
    """Write the table. Past a million rows, the same million repeats."""
    frame = customers(min(rows, 1_000_000), copies)
    parts = pl.concat([frame.lazy()] * (rows // frame.height))
    parts.sink_parquet(path) if path.suffix == ".parquet" else parts.sink_csv(path)


def peak_megabytes() -> float:
    """Return this process's largest resident size so far."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1e6 if sys.platform == "darwin" else 1e3)


def compare(path: Path) -> tuple[float, float, float]:
    """Return the best of five times for neurotab and for Polars, and neurotab's added memory."""
    idle = peak_megabytes()
    infer_columns(read_table(path))
    memory = peak_megabytes() - idle
    ours, plain = [], []
    for _ in range(5):
        start = time.perf_counter()
        infer_columns(read_table(path))
        middle = time.perf_counter()
        pl.read_csv(path)
        ours.append(middle - start)
        plain.append(time.perf_counter() - middle)
    return min(ours), min(plain), memory


def stream(path: Path) -> tuple[float, float]:
    """Return the time and peak memory of parsing a file batch by batch."""
    start, columns = time.perf_counter(), None
    for batch in read_batches(path):
        columns = columns or infer_columns(batch).schema
        columns.read(batch)
    return time.perf_counter() - start, peak_megabytes()


def apart(work, *arguments):
    """Run `work` in a fresh process, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def main() -> None:
    """Print one line for each file."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stream", action="store_true")
    with tempfile.TemporaryDirectory() as folder:
        if parser.parse_args().stream:
            for name in ("table.csv", "table.parquet"):
                for rows in (2_000_000, 20_000_000):
                    apart(write, Path(folder, name), rows)
                    seconds, memory = apart(stream, Path(folder, name))
                    print(f"{name}, {rows:,} rows: {seconds:.1f} s, peak {memory:.0f} MB")
            return
        path = Path(folder, "table.csv")
        for rows, copies in ((1_000_000, 1), (100_000, 1), (100_000, 10)):
            apart(write, path, rows, copies)
            ours, plain, memory = apart(compare, path)
            print(
                f"{rows:,} rows, {12 * copies} columns: {ours:.3f} s, polars.read_csv "
                f"{plain:.3f} s, ratio {ours / plain:.1f}, added memory {memory:.0f} MB"
            )


if __name__ == "__main__":
    main()
