"""Results as lines of JSON, and tables of them as Markdown."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

RESULTS_FOLDER = Path("build/benchmarks")
MODELS_FOLDER = RESULTS_FOLDER / "models"
ABSENT = "n/a"


def read_records(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines() if line]


def append_record(path: Path, record: dict) -> None:
    """Write a result at once, so that an interrupted run keeps what it has measured."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8") as stream:
        print(json.dumps(record), file=stream)


def shown(value: float, template: str) -> str:
    """Format a figure; NaN stands for one that was not measured."""
    return template.format(value) if value == value else ABSENT


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
