"""The work of `Model.predict`, which answers in kind, and of `Model.write_predictions`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, cast

import polars as pl

from neurotab.analysis.explain.adverse import Outcome
from neurotab.analysis.extrapolation import OutOfRange
from neurotab.api.reading import Reading, ReadingKeywords, watched
from neurotab.base.files import PathLike, atomic_write, check_output
from neurotab.base.threads import CallsInOrder, Progress, silent
from neurotab.base.urls import is_url
from neurotab.model.rows import holds_events, refuse_log_options
from neurotab.model.score import Request, Scorer, Surprises, repeatably
from neurotab.model.trained import TrainedModel
from neurotab.table import Data, Record, Records, Table, check_format, like_input, write_batches
from neurotab.table.io.frames import PandasFrame, is_pandas
from neurotab.table.io.spool import ReadAgain, Spool, rereading
from neurotab.table.io.stream import Stream
from neurotab.training.cluster import Cluster, ClusterLike, connect

_ROWS_EXPLAINED_AT_ONCE = 500


@dataclass(kw_only=True, eq=False)
class PredictOptions(Reading, Request):
    """The keywords of `predict` and `write_predictions`, with their defaults."""

    cluster: ClusterLike = None


class PredictKeywords(ReadingKeywords, total=False):
    """The same keywords, for type checkers."""

    explain: int
    adverse: bool
    adverse_outcome: Outcome
    top: int | None
    rank_by: Outcome
    per: str | None
    time: str | None
    value: str | None
    interval: float | None
    scores_only: bool
    ids_only: bool
    keep: str | Sequence[str]
    stamp: bool
    out_of_range: OutOfRange
    cluster: ClusterLike


def predict(scorer: Scorer, data: Data, asked: PredictOptions, surprises: Surprises) -> object:
    """Score `data`, and answer in the form that it has."""
    if type(data) is dict or isinstance(data, Mapping):
        return _score_records(scorer, [data], asked, surprises)[0]
    log, is_list = scorer.trained.derivation, isinstance(data, list | tuple)
    is_log = log is not None and (is_list or is_pandas(data)) and holds_events(log, data)
    if is_list and not is_log:
        return _score_records(scorer, cast(Sequence[Record], data), asked, surprises)
    data, frames = asked.locate(data), []
    with connect(asked.cluster) as cluster:
        tables, again = _tables(scorer.trained, data, asked), _again(scorer.trained, data, asked)
        for scored in scorer.score(tables, asked, surprises, _in_order(cluster), read_again=again):
            frames.append(scorer.as_frame(scored, asked))
    whole = pl.concat(frames) if frames[1:] else frames[0]
    if is_list:
        return whole.to_dicts()
    if is_pandas(data) and (is_log or asked.top is not None):
        # A log's subjects are none of its rows. With `top` there is one batch, of the chosen rows.
        data = cast(PandasFrame, data).iloc[slice(0) if is_log else scored.rows.source_rows]
    return like_input(data, whole)


def _score_records(
    scorer: Scorer, records: Sequence[Record], asked: PredictOptions, surprises: Surprises
) -> list[dict[str, Any]]:
    """One row takes microseconds, so this skips each step that was not asked for."""
    refuse_log_options(asked.join, asked.as_of)
    if asked.query or asked.table or asked.join_query or asked.join_table:
        asked.locate(None)  # which refuses them
    if asked.cluster is None:
        (scored,) = scorer.score([Records(records)], asked, surprises)
    else:
        with connect(asked.cluster) as cluster:
            (scored,) = scorer.score([Records(records)], asked, surprises, _in_order(cluster))
    return scorer.as_records(scored, asked)


def write_predictions(
    scorer: Scorer,
    data: Data | Table,
    output: PathLike,
    into: str | None,
    asked: PredictOptions,
    surprises: Surprises,
    progress: Progress,
) -> int:
    """Score `data` a batch at a time into `output`, and return how many rows were written."""
    trained, data, destination = scorer.trained, asked.locate(data), None
    if into is not None or is_url(output):
        from neurotab.table.io.database.writing import Destination

        (destination := Destination.of(output, into)).check()
    elif output != "-":
        check_output(output, data, asked.join, sort="a table")
        check_format(output)
    scorer.check(asked)
    tables, again = _tables(trained, data, asked, progress), _again(trained, data, asked)
    is_ranked, written = asked.top is not None, []
    most_rows = _ROWS_EXPLAINED_AT_ONCE if asked.explain and not is_ranked else None
    with connect(asked.cluster) as cluster:
        tables = watched(tables, "Scoring", progress, most_rows)
        first = next(tables)
        # Reasons that are worked out in one go must report their own progress.
        is_all = first.progress == 1 and len(first) < _ROWS_EXPLAINED_AT_ONCE
        of_reasons = progress if (is_ranked or is_all) and cluster is None else silent
        scoring = chain([first], tables), asked, surprises, _in_order(cluster), of_reasons
        if is_ranked and into is None and str(output).lower().endswith(".xlsx"):
            from neurotab.report.calls import reason_phrase, write_call_list

            (best,) = scorer.score(*scoring, read_again=again, phrase=reason_phrase(trained, asked))
            with atomic_write(output, "a table") as stream:
                write_call_list(trained, best, asked, first, surprises.notes, stream)
            return len(best.rows)

        def frames() -> Iterator[pl.DataFrame]:
            for each in scorer.score(*scoring, read_again=again):
                written.append(len(each.rows))
                yield scorer.as_frame(each, asked)

        def is_in_doubt() -> bool:
            return surprises.ranges is not None and surprises.ranges.would_stop

        # What has been printed cannot be taken back, as a file's rows can.
        can_stop = output == "-" and asked.out_of_range == "stop"
        written_frames = _held_back(frames(), is_in_doubt) if can_stop else frames()
        if destination:
            destination.write(written_frames, first, [data, asked.join])
        else:
            write_batches(written_frames, output, like=first)
    return sum(written)


def _tables(
    trained: TrainedModel, data: Data | Table, asked: PredictOptions, progress: Progress = silent
) -> Iterator[Table]:
    needed, any_history = [asked.value] if asked.value else [], asked.out_of_range == "score"
    return asked.rows(trained, data, needed=needed, any_history=any_history, progress=progress)


def _again(trained: TrainedModel, data: Data | Table, asked: PredictOptions) -> ReadAgain | None:
    """A way for `top` to go through the same tables twice, where that is cheaper than a copy."""
    if asked.top is None or trained.derivation:  # a log's rows are slow to derive
        return None
    read = partial(_tables, trained, data, asked)
    return read if isinstance(data, Stream) else rereading(data, read)


def _in_order(cluster: Cluster | None) -> CallsInOrder:
    return cluster.in_order if cluster else repeatably


def _held_back(
    frames: Iterator[pl.DataFrame], is_in_doubt: Callable[[], bool]
) -> Iterator[pl.DataFrame]:
    """Yield the frames in order. While there is doubt, they wait in a spool."""
    for frame in frames:
        if not is_in_doubt():
            yield frame
            continue
        with closing(Spool()) as spool:
            for held in chain([frame], frames):
                spool.add(held)
                if not is_in_doubt():
                    break
            yield from spool
