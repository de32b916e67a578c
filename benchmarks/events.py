"""Models of event logs: their losses on three public logs, their time beside Featuretools with
CatBoost, and their time and memory on a large synthetic log.

    python -m benchmarks.events losses
    python -m benchmarks.events featuretools --python ENVIRONMENT/bin/python
    python -m benchmarks.events scale --events 2000000 20000000

Every tool sees a log up to one horizon before its end, and scores the customers who have an event
in the two horizons up to that day. Featuretools needs an environment of its own:

    pip install featuretools catboost "pandas<3" "setuptools<81"
"""

import argparse
import csv
import json
import math
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from pathlib import Path

_EVENTS_FOR_EACH, _CUSTOMERS_AT_ONCE = 20, 100_000
_POOLED_DAYS = 12


@dataclass(frozen=True)
class Log:
    """One public log, and the peers' losses on it."""

    path: Path
    about: dict
    horizon: int
    as_of: date
    peers: dict[str, float]

    def rows(self) -> list[tuple[dict, date]]:
        with self.path.open(newline="") as file:
            when, form = self.about["time"], self.about["time_format"]
            return [(r, datetime.strptime(r[when], form).date()) for r in csv.DictReader(file)]

    def write_past(self, folder: Path) -> Path:
        """A copy without the events after the as-of day, so that no tool could see them."""
        kept, path = [row for row, day in self.rows() if day <= self.as_of], folder / self.path.name
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, list(kept[0]))
            writer.writeheader()
            writer.writerows(kept)
        return path

    def loss(self, scores: Path, column: str, amount: str | None = None) -> float:
        """Log loss of "no event in the horizon", or the RMSE of an amount's sum over it."""
        active, later = set(), defaultdict(float)
        for row, day in self.rows():
            ahead, who = (day - self.as_of).days, row[self.about["id"]]
            if -2 * self.horizon < ahead <= 0:
                active.add(who)
            elif 0 < ahead <= self.horizon:
                later[who] += float(row[amount]) if amount else 1
        with scores.open(newline="") as file:
            said = {row[self.about["id"]]: float(row[column]) for row in csv.DictReader(file)}
        if said.keys() != active:
            raise SystemExit(f"{scores} does not have just the active customers of {self.path}.")
        if amount:
            return math.sqrt(sum((said[who] - later[who]) ** 2 for who in active) / len(active))
        right = (1 - said[who] if who in later else said[who] for who in active)
        return -sum(math.log(max(chance, 1e-7)) for chance in right) / len(active)


def public_logs(names: list[str] | None) -> list[Log]:
    folder = Path(os.environ["NEUROTAB_DATA"]) / "events"
    peers = [json.loads(line) for line in (folder / "peers.jsonl").read_text().splitlines()]
    logs = []
    for about in json.loads((folder / "manifest.json").read_text()):
        own = [peer for peer in peers if peer["file"] == about["file"]]
        if own and (not names or Path(about["file"]).stem in names):
            day, losses = date.fromisoformat(own[0]["as_of"]), {p["peer"]: p["loss"] for p in own}
            logs.append(Log(folder / about["file"], about, own[0]["horizon"], day, losses))
    return logs


def run(*arguments: object) -> tuple[float, float, str]:
    """Seconds, peak resident megabytes and output of one command, with no compiled code cached."""
    from benchmarks.processes import measure

    with tempfile.TemporaryDirectory() as cache:
        os.environ["XDG_CACHE_HOME"] = cache
        done = measure(arguments)
    if done.status:
        raise SystemExit(f"{shlex.join(map(str, arguments))} exited with {done.status}.")
    return done.seconds, done.peak_mb, done.output


def with_neurotab(log: Log, folder: Path, amount: str | None = None) -> tuple[float, float]:
    """The loss, and the seconds to train and to predict."""
    past, model, scores = log.write_past(folder), folder / "model.ntab", folder / "scores.csv"
    roles = "--per", log.about["id"], "--time", log.about["time"], "--horizon", f"{log.horizon}d"
    target = "--target", amount or "inactive"
    seconds = run("-m", "neurotab", "train", past, *roles, *target, "-o", model)[0]
    seconds += run("-m", "neurotab", "predict", model, past, "-o", scores)[0]
    return log.loss(scores, "prediction" if amount else "probability_inactive", amount), seconds


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def losses(given: argparse.Namespace, folder: Path) -> None:
    logs, peers = public_logs(given.logs), ("bg-nbd", "catboost-rfm", "featuretools")
    row("Log", "Horizon", "neurotab", "BG/NBD", "CatBoost on RFM", "Featuretools", "Against BG/NBD")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for log in logs:
        own, others = with_neurotab(log, folder)[0], (f"{log.peers[p]:.4f}" for p in peers)
        change = f"{own / log.peers['bg-nbd'] - 1:+.1%}"
        row(log.path.stem, f"{log.horizon} days", f"{own:.4f}", *others, change)
    print()
    row("Log", "neurotab", "The same as last period", "BG/NBD with Gamma-Gamma")
    print("|---|--:|--:|--:|")
    for log in logs:
        if amount := log.about.get("amount"):
            own = with_neurotab(log, folder, amount)[0]
            row(log.path.stem, f"{own:.2f}", log.peers["last-period"], log.peers["gamma-gamma"])


def featuretools(given: argparse.Namespace, folder: Path) -> None:
    row("Log", "neurotab's log loss", "Featuretools'", "neurotab's seconds", "Featuretools'")
    print("|---|--:|--:|--:|--:|")
    ours = theirs = 0.0
    for log in public_logs(given.logs):
        own, seconds = with_neurotab(log, folder)
        scores, started = folder / "peer.csv", time.perf_counter()
        code = "import sys; from benchmarks.events import with_featuretools as f; f(*sys.argv[1:])"
        command = [given.python, "-c", code, log.path.stem, folder / log.path.name, scores]
        subprocess.run(command, check=True, cwd=Path(__file__).parents[1])
        taken = time.perf_counter() - started
        ours, theirs, peer = ours + seconds, theirs + taken, log.loss(scores, "inactive")
        row(log.path.stem, f"{own:.4f}", f"{peer:.4f}", f"{seconds:.0f}", f"{taken:.0f}")
    row("All", "", "", f"{ours:.0f}", f"{theirs:.0f}")


def with_featuretools(name: str, past: str, scores: str) -> None:
    """Its default primitives to depth 2 on twelve as-of days, and then CatBoost's defaults."""
    import warnings

    import featuretools as ft
    import pandas as pd
    from catboost import CatBoostClassifier

    warnings.simplefilter("ignore")
    (log,) = public_logs([name])
    who, when, horizon = log.about["id"], log.about["time"], timedelta(log.horizon)
    kept = [who, when, *(log.about[key] for key in ("amount", "category") if key in log.about)]
    events = pd.read_csv(past, dtype={who: str, when: str}, usecols=kept)
    events[when] = pd.to_datetime(events[when], format=log.about["time_format"]).dt.normalize()

    def between(after: pd.Timestamp, until: pd.Timestamp) -> set[str]:
        return set(events[who][(events[when] > after) & (events[when] <= until)])

    today = pd.Timestamp(log.as_of)
    days = [(today - horizon - step * horizon / 3).normalize() for step in range(_POOLED_DAYS)]
    cutoffs = pd.DataFrame(
        [
            (each, day, int(each not in later))
            for day in [*days, today]
            for later in [between(day, day + horizon)]
            for each in sorted(between(day - 2 * horizon, day))
        ],
        columns=[who, "time", "inactive"],
    )
    tables = ft.EntitySet("log")
    kinds = {name: "Categorical" for name in (who, log.about.get("category")) if name}
    tables.add_dataframe(events, "events", "row", kinds, time_index=when, make_index=True)
    tables.normalize_dataframe("events", "customers", who)
    matrix, _ = ft.dfs(
        entityset=tables,
        target_dataframe_name="customers",
        cutoff_time=cutoffs,
        cutoff_time_in_index=True,
        max_depth=2,
    )
    truth, is_today = matrix.pop("inactive"), matrix.index.get_level_values("time") == today
    labels = list(matrix.select_dtypes(["category", "object", "string"]))
    inputs = matrix.drop(columns=labels).astype(float).join(matrix[labels].astype(str))
    model = CatBoostClassifier(cat_features=labels, verbose=0, allow_writing_files=False)
    model.fit(inputs[~is_today], truth[~is_today].astype(int))
    chances = model.predict_proba(inputs[is_today])[:, 1]
    ids = inputs[is_today].index.get_level_values(who)
    pd.DataFrame({who: ids, "inactive": chances}).to_csv(scores, index=False)


def scale(given: argparse.Namespace, folder: Path) -> None:
    from benchmarks.processes import call

    row("Events", "Customers", "Command", "Seconds", "Peak MB", "Result")
    print("|--:|--:|---|--:|--:|---|")
    for events in given.events:
        log, model = (given.folder or folder) / f"orders-{events}.csv", folder / "model.ntab"
        if not log.exists():
            run(*call(generate, log, events))
        size = f"{events:,}", f"{events // _EVENTS_FOR_EACH:,}"
        roles = shlex.split("--per customer_id --time date --horizon 90d --target inactive --json")
        seconds, peak, output = run("-m", "neurotab", "train", log, *roles, "-o", model)
        latest = json.loads(output)["periods"][0]
        own, rule = (each["metrics"]["auc"]["value"] for each in (latest, latest["rule"]))
        result = f"AUC {own:.3f}, and {rule:.3f} by days since the last event"
        row(*size, "`train`", f"{seconds:.0f}", f"{peak:,.0f}", result)
        seconds, peak, _ = run("-m", "neurotab", "predict", model, log, "-o", folder / "all.csv")
        with (folder / "all.csv").open() as file:
            scored = f"{sum(1 for _ in file) - 1:,} active customers"
        row(*size, "`predict`", f"{seconds:.0f}", f"{peak:,.0f}", scored)


def generate(path: str, events: str) -> None:
    """The demo's shop, with exactly so many orders, as a CSV file in order of time."""
    import polars as pl

    from neurotab.cli.demo import shop_orders

    customers = int(events) // _EVENTS_FOR_EACH
    parts = []
    for start in range(0, customers, _CUSTOMERS_AT_ONCE):
        count = min(_CUSTOMERS_AT_ONCE, customers - start)
        orders = shop_orders(count, seed=start).with_columns(pl.col("customer_id") + start)
        # Every customer keeps an order.
        orders = orders.sample(fraction=1, shuffle=True, seed=0)
        orders = orders.sort(~pl.col("customer_id").is_first_distinct(), maintain_order=True)
        parts.append(orders.head(count * _EVENTS_FOR_EACH))
    log = pl.concat(parts).sort("date")
    if len(log) != int(events):
        raise SystemExit(f"The synthetic shop gave {len(log):,} orders, and not {events}.")
    log.write_csv(path)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("what", choices=["losses", "featuretools", "scale"])
    parser.add_argument("--logs", nargs="+", help="only these, such as cdnow")
    parser.add_argument("--python", default=sys.executable, help="one that has Featuretools")
    parser.add_argument("--events", nargs="+", type=int, default=[2_000_000, 20_000_000])
    parser.add_argument("--folder", type=Path, help="where synthetic logs are kept between runs")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        verbs = {"losses": losses, "featuretools": featuretools, "scale": scale}
        verbs[given.what](given, Path(folder))


if __name__ == "__main__":
    main()
