"""The benchmark's tables, how each is split, and the loss that every tool is judged by."""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

SMALL_TABLE_ROWS = 3000
SMALLEST_PROBABILITY = 1e-7
# No result on these may decide anything about the default model.
KEPT_OUT = frozenset(
    f"{name}.csv"
    for name in (
        *("adult", "bank_marketing", "bike_hour", "hr_attrition", "insurance", "obesity"),
        *("coil2000", "credit_default_taiwan", "heloc"),
    )
)


@dataclass(frozen=True, eq=False)
class BenchmarkTable:
    name: str
    frame: pd.DataFrame  # the inputs and the target
    target: str
    task: str
    family: str = "real"

    @property
    def seeds(self) -> tuple[int, ...]:
        """A small table's loss is noisy, so it is averaged over three splits."""
        return (0, 1, 2) if len(self.frame) < SMALL_TABLE_ROWS else (0,)

    @property
    def classes(self) -> list:
        """The labels, in the order of the columns of probabilities."""
        return sorted(self.frame[self.target].unique().tolist())

    def split(self, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the training rows and the test rows."""
        order = np.random.RandomState(seed).permutation(len(self.frame))
        train, test = np.split(order, [len(order) * 4 // 5])
        return tuple(self.frame.iloc[rows].reset_index(drop=True) for rows in (train, test))

    def truth(self, rows: pd.DataFrame) -> np.ndarray:
        """Return each row's value, or the index of its class."""
        if self.task == "regression":
            return rows[self.target].to_numpy(dtype=float)
        return pd.Index(self.classes).get_indexer(rows[self.target])

    def predicted(self, scored: pd.DataFrame) -> np.ndarray:
        """Return what neurotab's `predict` gave, in the form that `loss` takes."""
        if self.task == "regression":
            return scored["prediction"].to_numpy(dtype=float)
        return scored[[f"probability_{label}" for label in self.classes]].to_numpy(dtype=float)

    def loss(self, rows: pd.DataFrame, predicted: np.ndarray) -> float:
        """Return the RMSE of (row,) values, or the log-loss of (row, class) probabilities."""
        truth, predicted = self.truth(rows), np.asarray(predicted, dtype=float)
        if self.task == "regression":
            return float(np.sqrt(np.mean((predicted.ravel() - truth) ** 2)))
        given = predicted[np.arange(len(truth)), truth]
        return float(-np.log(np.clip(given, SMALLEST_PROBABILITY, 1)).mean())


def read_manifest(folder: Path) -> dict[str, dict]:
    """Return each table's target, task, separator and columns to drop, by its file's name."""
    entries = json.loads((Path(folder) / "manifest.json").read_text(encoding="utf-8"))
    return {entry["file"]: entry for entry in entries}


def real_tables(folder: Path) -> list[BenchmarkTable]:
    """Read every table in the folder's manifest. All tools are given the same frames."""
    return [read_table(Path(folder), entry) for entry in read_manifest(folder).values()]


def chosen_tables(
    parser: argparse.ArgumentParser, folders: list[Path], names: list[str] | None
) -> list[BenchmarkTable]:
    """The folders' tables, or those of them that a command line names."""
    if absent := [folder for folder in folders if not (folder / "manifest.json").is_file()]:
        parser.error(f"{absent[0]} has no manifest.json")
    return only(parser, [table for folder in folders for table in real_tables(folder)], names)


def only(
    parser: argparse.ArgumentParser, tables: list[BenchmarkTable], names: list[str] | None
) -> list[BenchmarkTable]:
    """The tables with these names or families, or all of them."""
    known = {name for table in tables for name in (table.name, table.family)}
    if unknown := set(names or ()) - known:
        parser.error(f"unknown tables {sorted(unknown)}; choose from {sorted(known)}")
    return [table for table in tables if not names or {table.name, table.family} & set(names)]


def read_table(folder: Path, entry: dict) -> BenchmarkTable:
    target = entry["target"]
    frame = pd.read_csv(
        folder / entry["file"],
        sep=entry["separator"],
        encoding=entry.get("encoding", "utf-8"),
        skipinitialspace=True,
    )
    frame = frame.drop(columns=entry["drop"]).dropna(subset=target, ignore_index=True)
    if entry.get("log"):
        frame[target] = np.log1p(frame[target])
    return BenchmarkTable(entry["file"], frame, target, entry["task"])
