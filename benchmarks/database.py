"""Reading a table from PostgreSQL, scoring it and writing it back, beside pandas with CatBoost.

    python -m benchmarks.database --rows 500_000 2_000_000

It starts a server of its own on loopback, with PostgreSQL's default settings, and fills it with the
demo's synthetic bank customers. Each tool has its default model, of the same 10,000 rows. Each run
is a process of its own, imports included, and replaces the scores of a run before it.
"""

import argparse
import csv
import io
import statistics
import tempfile
from pathlib import Path

from benchmarks.processes import Run, call, measure
from benchmarks.records import markdown
from tests.helpers.postgres import Server

MODEL_ROWS, CHUNK_ROWS = 10_000, 500_000
TOOLS = {
    "neurotab": "neurotab",
    "sqlalchemy": "CatBoost, pandas on SQLAlchemy with COPY",
    "adbc": "CatBoost, pandas on ADBC",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[2_000_000])
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=[*TOOLS])
    parser.add_argument("--repeats", type=int, default=3, help="the median is shown")
    given = parser.parse_args()
    lines = []
    with Server() as server, tempfile.TemporaryDirectory() as folder:
        models = {tool: Path(folder, "own" if tool == "neurotab" else "peer") for tool in TOOLS}
        for model in {models[tool] for tool in given.tools}:
            run(call(fit, model))
        for rows in given.rows:
            run(call(fill, server.url(), rows))
            runs: dict[str, list[Run]] = {tool: [] for tool in given.tools}
            for tool in given.tools:
                for _ in range(1 + given.repeats):
                    # As between one month and the next.
                    server.psql("vacuum")
                    server.psql("checkpoint")
                    runs[tool].append(run(command(tool, models[tool], server.url())))
                check(server, rows)
                server.psql("drop table scores")
            for tool, (first, *later) in runs.items():
                seconds = statistics.median(each.seconds for each in later)
                peak = max(each.peak_mb for each in (first, *later))
                figures = f"{first.seconds:.1f}", f"{seconds:.1f}", f"{peak:,.0f}"
                lines.append([TOOLS[tool], f"{rows:,}", *figures])
    print(markdown(["Tool", "Rows", "Seconds, new table", "Seconds, replacing", "Peak MB"], lines))


def command(tool: str, model: Path, url: str) -> list[object]:
    if tool != "neurotab":
        return call(score_with_pandas, tool, model, url)
    where = [url, "--table", "customers", "-o", url, "--into", "scores"]
    return ["-m", "neurotab", "predict", model, *where]


def run(arguments: list[object]) -> Run:
    done = measure(arguments)
    if done.status:
        raise SystemExit(f"A step exited with {done.status}.")
    return done


def check(server: Server, rows: int) -> None:
    """Every tool must have written every row, with scores that know who leaves."""
    found = server.psql('select count(*), corr(probability_1, "Exited") from scores').split()[1]
    count, correlation = map(float, found.split(","))
    if count != rows or correlation < 0.3:
        raise SystemExit(f"The scores are wrong: {found}")


def fill(url: str, rows: str) -> None:
    import polars as pl
    from adbc_driver_postgresql import dbapi

    from neurotab.cli.demo import bank_customers

    with dbapi.connect(url, autocommit=True) as connection, connection.cursor() as cursor:
        for start in range(0, int(rows), CHUNK_ROWS):
            chunk = bank_customers(min(CHUNK_ROWS, int(rows) - start), seed=start + 1)
            chunk = chunk.with_columns(CustomerId=pl.int_range(pl.len()) + start)
            cursor.adbc_ingest("customers", chunk, mode="append" if start else "replace")


def fit(model: str) -> None:
    import neurotab
    from neurotab.cli.demo import bank_customers

    customers = bank_customers(MODEL_ROWS).drop("CustomerId")
    if model.endswith("own"):
        neurotab.train(customers, target="Exited").save(model)
        return
    from catboost import CatBoostClassifier

    frame = customers.to_pandas()
    truth = frame.pop("Exited")
    peer = CatBoostClassifier(cat_features=["Geography"], verbose=0, allow_writing_files=False)
    peer.fit(frame, truth).save_model(model)


def score_with_pandas(tool: str, model: str, url: str) -> None:
    import pandas as pd
    from catboost import CatBoostClassifier

    if tool == "adbc":
        from adbc_driver_postgresql import dbapi

        opened, method = dbapi.connect(url), None
    else:
        from sqlalchemy import create_engine

        engine = create_engine(url.replace("postgresql:", "postgresql+psycopg2:"))
        opened, method = engine.connect(), copy_rows
    peer = CatBoostClassifier().load_model(model)
    with opened as connection:
        frame = pd.read_sql("select * from customers", connection)
        chances = peer.predict_proba(frame[peer.feature_names_])
        frame["prediction"] = chances.argmax(axis=1)
        frame[["probability_0", "probability_1"]] = chances
        frame.to_sql("scores", connection, if_exists="replace", index=False, method=method)
        connection.commit()


def copy_rows(table, connection, names, rows) -> None:
    """The insertion method that pandas' manual gives for PostgreSQL: CSV text, through COPY."""
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    text.seek(0)
    columns = ", ".join(f'"{name}"' for name in names)
    with connection.connection.cursor() as cursor:
        cursor.copy_expert(f"copy {table.name} ({columns}) from stdin with csv", text)


if __name__ == "__main__":
    main()
