"""Summarise files of results from `benchmarks.accuracy`, and draw loss against time."""

import argparse
from pathlib import Path

import pandas as pd

from benchmarks.records import ABSENT, markdown, read_records, shown
from benchmarks.tables import KEPT_OUT
from benchmarks.tools import TOOLS

REFERENCE = "catboost"
COSTS = ["fit_s", "peak_mb", "rows_per_s", "one_row_ms", "model_kb"]


def per_table(records: list[dict]) -> pd.DataFrame:
    """Return one row per table, and a column per (figure, tool), averaged over the seeds."""
    fits = pd.DataFrame(sorted(records, key=lambda record: "reused" not in record))
    fits = fits.drop_duplicates(["peer", "file", "seed"], keep="last")
    fits = fits.reindex(columns=["peer", "file", "seed", "reused", "loss", *COSTS])
    reused = fits["reused"].notna()
    # A time from another run, perhaps on another machine, supports no claim about speed.
    fits.loc[reused, COSTS] = float("nan")
    fits.loc[reused, "peer"] += " (reused)"
    # A mean over fewer seeds is of other rows, and cannot be compared.
    seeds = fits.groupby(["file", "peer"])["seed"].transform("size")
    fits = fits[seeds == seeds.groupby(fits["file"]).transform("max")]
    return fits.groupby(["file", "peer"])[["loss", *COSTS]].mean().unstack("peer")


def report(records: list[dict], picture: Path) -> str:
    """Draw the picture, and return the tables."""
    results = per_table(records)
    tools = list(results["loss"].columns)
    reference = next((tool for tool in tools if tool.startswith(REFERENCE)), tools[0])
    _draw(results, reference, picture)
    kept_out = results[results.index.isin(KEPT_OUT)]
    return "\n\n".join(
        [
            "Ratios are medians of the per-table ratios; total time is a ratio of sums.",
            _comparisons(results, reference),
            *[
                "On the tables that are kept out of every decision:",
                _comparisons(kept_out, reference),
            ]
            * (0 < len(kept_out) < len(results)),
            "Costs are medians over the tables, but for the total. Memory is the fit's process.",
            _costs(results),
            f"Loss on each table, with the change from {reference} and the seconds of one fit.",
            _losses(results, reference),
            f"Loss against time is drawn in {picture}.",
        ]
    )


def _comparisons(results: pd.DataFrame, reference: str) -> str:
    tools = list(results["loss"].columns)
    ours = [tool for tool in tools if tool.startswith("neurotab")]
    peers = [tool for tool in tools if tool not in ours]
    pairs = [(tool, peer) for tool in ours for peer in peers]
    pairs += [(tool, "neurotab-normal") for tool in ours if "neurotab-normal" in ours]
    pairs += [(peer, reference) for peer in peers]
    rows = []
    for tool, other in pairs:
        ratio = results.xs(tool, axis=1, level=1) / results.xs(other, axis=1, level=1)
        change = ratio["loss"].dropna() - 1
        if tool == other or change.empty:
            continue
        total = results["fit_s"][[tool, other]].dropna().sum(min_count=1)
        speeds = (
            ratio["fit_s"].median(),
            total[tool] / total[other],
            ratio["rows_per_s"].median(),
            ratio["one_row_ms"].median(),
        )
        rows.append(
            [
                tool,
                other,
                f"{(change < 0).sum()} of {len(change)}",
                *(f"{figure:+.1%}" for figure in (change.median(), change.mean(), change.max())),
                *(shown(figure, "{:.3g}x") for figure in speeds),
            ]
        )
    header = ["Tool", "Against", "Wins", "Median loss", "Mean", "Worst"]
    return markdown([*header, "Fit time", "Total time", "Rows/s", "One-row time"], rows)


def _costs(results: pd.DataFrame) -> str:
    templates = ["{:.2f}", "{:,.0f}", "{:,.0f}", "{:.3f}", "{:,.0f}"]
    rows = [
        [
            tool,
            times.count(),
            f"{times.sum():.1f}",
            *map(shown, results.xs(tool, axis=1, level=1)[COSTS].median(), templates),
            TOOLS[tool].one_row_input if tool in TOOLS else ABSENT,
        ]
        for tool, times in results["fit_s"].items()
        if times.count()
    ]
    header = ["Tool", "Tables", "Total fit (s)", "Fit (s)", "Peak memory (MB)", "Rows/s"]
    return markdown([*header, "One row (ms)", "Model (kB)", "One row given as"], rows)


def _losses(results: pd.DataFrame, reference: str) -> str:
    def cell(table: str, tool: str) -> str:
        loss = results["loss"].loc[table]
        change = loss[tool] / loss[reference] - 1 if tool != reference else float("nan")
        notes = [shown(change, "{:+.1%}"), shown(results["fit_s"].loc[table, tool], "{:.1f} s")]
        known = ", ".join(note for note in notes if note != ABSENT)
        return shown(loss[tool], "{:.5g}") + (f" ({known})" if known else "")

    tools = list(results["loss"].columns)
    rows = [[table, *(cell(table, tool) for tool in tools)] for table in results.index]
    return markdown(["Table", *tools], rows)


def _draw(results: pd.DataFrame, reference: str, picture: Path) -> None:
    from matplotlib.figure import Figure

    # Totals are comparable only over the tables that every tool finished.
    results = results[results["loss"].notna().all(axis=1)]
    changes = 100 * (results["loss"].div(results["loss"][reference], axis=0) - 1).median()
    figure = Figure(figsize=(7.5, 4.5), layout="constrained")
    axes = figure.subplots()
    for tool, change in changes.dropna().items():
        colour = "tab:blue" if tool.startswith("neurotab") else "dimgrey"
        if seconds := results["fit_s"][tool].sum():
            axes.scatter(seconds, change, color=colour)
            place, frame = (seconds, change), "data"
        else:
            axes.axhline(change, color=colour, linestyle=":", linewidth=1)
            place, frame = (0, change), ("axes fraction", "data")
        axes.annotate(
            tool.removeprefix("neurotab-"), place, (5, 4), frame, "offset points", color=colour
        )
    axes.set_xscale("log")
    axes.margins(0.18, 0.1)
    axes.set_xlabel(f"Total time to fit {len(results)} tables (s)")
    axes.set_ylabel(f"Median loss against {reference} (%)")
    axes.set_title("Lower and further left is better; neurotab is in blue")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(picture, dpi=150)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+", help="a later result replaces an earlier")
    files = parser.parse_args().files
    records = [record for path in files for record in read_records(path)]
    print(report(records, files[0].with_suffix(".png")))


if __name__ == "__main__":
    main()
