"""Rows that are not data."""

import polars as pl

from neurotab.table.io import layout


def data_rows(source: str, text: pl.DataFrame, found: layout.Layout) -> tuple[pl.Series, list[str]]:
    """Return the places of the data rows among all the rows of a sheet, and notes on the rest."""
    places = pl.int_range(found.first_data_row, text.height, eager=True)
    blank = layout.blank_rows(text[places])
    places = places.filter(pl.repeat(True, len(places), eager=True).scatter(blank, False))
    notes = [*layout.skipped_note(len(blank), "row")]
    if totals := layout.totals_note(text[places]):
        return places.head(-1), [totals, *notes]
    return places, notes
