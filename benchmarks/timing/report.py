"""The timings as Markdown: operations down the side, and shapes along the top."""

from collections.abc import Callable, Iterator

from benchmarks.records import markdown
from benchmarks.timing.operations import OPERATIONS, Operation
from benchmarks.timing.shapes import SHAPES


def report(records: list[dict]) -> str:
    """Of two records for the same operation and table, the later stands."""
    latest = {(each["operation"], each["shape"], each["rows"]): each for each in records}
    tables = sorted({key[1:] for key in latest}, key=lambda key: ([*SHAPES].index(key[0]), key[1]))
    lines = [
        (operation, line)
        for operation in OPERATIONS
        if any(line := [latest.get((operation.name, *table)) for table in tables])
    ]
    titles = [SHAPES[shape].title for shape, _ in tables]
    facts = [
        ["Rows", *(f"{rows:,}" for _, rows in tables)],
        ["Effort", *(SHAPES[shape].effort for shape, _ in tables)],
    ]
    seconds = [row for operation, line in lines for row in _steps(operation, line)]
    memory = [_row(operation, line, lambda r: f"{r['peak_mb']:,.0f}") for operation, line in lines]
    silences = [
        _row(operation, line, lambda record: f"{record['silence']:.1f}")
        for operation, line in lines
        if operation.is_command
    ]
    failures = [
        f"- {each['operation']}, on {each['shape']}: {each['error']}"
        for each in latest.values()
        if each["error"]
    ]
    parts = [
        markdown(["Seconds", *titles], [*facts, *seconds]),
        markdown(["Peak MB", *titles], memory),
        markdown(["Longest silence, seconds", *titles], silences),
        "\n".join(failures),
    ]
    return "\n\n".join(filter(None, parts))


def _steps(operation: Operation, line: list[dict | None]) -> Iterator[list[str]]:
    labels = dict.fromkeys(step["label"] for record in line if record for step in record["steps"])
    for label in labels or [operation.title]:
        yield [label, *(_step_cell(record, label) if record else "" for record in line)]


def _step_cell(record: dict, label: str) -> str:
    for step in record["steps"]:
        if step["label"] == label:
            return _figure(step["seconds"]) + (f" ({step['note']})" if step["note"] else "")
    return record["ending"]


def _row(operation: Operation, line: list[dict | None], cell: Callable[[dict], str]) -> list[str]:
    """A process that did not finish gives only a lower bound."""
    cells = [("≥ " if each["ending"] else "") + cell(each) if each else "" for each in line]
    return [operation.title, *cells]


def _figure(seconds: float) -> str:
    """Two significant digits, and more only before the point."""
    if seconds >= 9.95:
        return f"{seconds:,.0f}"
    return f"{seconds:#.2g}" if seconds >= 0.01 else f"{1000 * seconds:.2g} ms"
