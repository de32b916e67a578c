"""Trying each candidate as text, and making the table of each one that helps."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from neurotab.analysis.checks.findings import Finding
from neurotab.analysis.checks.leaks import find_leaks
from neurotab.analysis.explain.words import list_words, usual_spelling
from neurotab.base.arrays import Bools, Floats, Ints
from neurotab.base.groups import LARGEST_SHARE, dense
from neurotab.base.sampling import random_rows
from neurotab.features.rows import Rows
from neurotab.table import Schema, Scratch, Table, Target, Typed, UnusedColumn, parse_groups
from neurotab.table.kinds.text import TextColumn
from neurotab.table.table import is_nested
from neurotab.table.terms import TELLING_SIGNS, characters, find_words
from neurotab.training.grouping import join_up_to
from neurotab.training.text.candidates import Candidate
from neurotab.training.text.giveaways import find_giveaway_words, giveaway_finding
from neurotab.training.text.linear import Sparse
from neurotab.training.text.matrix import EveryRow, Lexicon, find_topics, fit_lexicon
from neurotab.training.text.scores import (
    FEW_CLASSES,
    FittedText,
    Texts,
    linear_design,
    outcomes_to_fit,
)
from neurotab.training.text.trial import Baseline, best_penalty

# What is fitted, in all the texts together. A larger table gives a sample of its rows.
_MOST_ENTRIES, _MOST_ROWS = 15_000_000, 200_000
_MOST_WORK = 100_000_000  # entries times classes
_MOST_TOPICS_IN_PROSE, _MOST_TOPICS_IN_NAMES = 48, 32
_TERMS_LISTED_FROM = 500_000


@dataclass(frozen=True, kw_only=True)
class TextRows:
    """The training rows. Every array is (row,)."""

    table: Table
    truth: Floats
    weights: Floats
    subjects: Ints  # and copies, which `folds` keep apart
    folds: Ints
    # Where subjects are worth knowing and may recur: just the copies, and folds by those.
    loose_groups: Ints
    loose_folds: Ints
    pastes: Ints  # equal for copies of one text, which subjects may have forced apart
    judged_by_rows: Collection[str]  # the columns for which those subjects are no subjects


@dataclass(frozen=True)
class Learned:
    """The table with its texts. Their scores are 0 until `texts.cross_fit` gives them."""

    typed: Typed
    texts: Texts | None
    findings: tuple[Finding, ...]


@dataclass(frozen=True)
class _Terms:
    """A candidate's terms in the rows that are fitted."""

    candidate: Candidate
    cells: pl.Series
    lexicon: Lexicon
    described: Floats  # (row, 3)
    matrix: Sparse  # (row, 1 + term)

    def column(self, scores: Floats, topics: Floats, classes: tuple[int, ...] = ()) -> TextColumn:
        """`scores` and `topics` are (1 + term, each), for the matrix."""
        outputs = np.c_[scores, topics] * self.lexicon.weights[:, None]
        lengths = self.described[~np.isnan(self.described[:, 0]), 0]
        shortest, longest = np.quantile(lengths if lengths.size else [0], [0.01, 0.99]).round(1)
        return TextColumn(
            name=self.candidate.name,
            reason="as you asked" if self.candidate.is_asked_for else None,
            missing=self.candidate.missing,
            has_gaps=bool(np.isnan(self.described[:, 0]).any()),
            vocabulary=self.lexicon.vocabulary,
            table=np.c_[self.lexicon.squares, outputs].astype(np.float16),
            scores=scores.shape[1],
            classes=classes,
            centres=np.r_[
                np.zeros(scores.shape[1]),
                (self.matrix.sum(axis=0) @ topics)
                / max(np.count_nonzero(self.matrix.sum(axis=1)), 1),
            ],
            lengths=(float(shortest), float(longest)),
            is_listed=self.lexicon.is_listed,
        )


@dataclass(frozen=True, kw_only=True)
class _Sampled:
    """The training rows that are fitted. Every array is (fitted row,)."""

    places: Ints  # among all of them
    rows: Rows  # whose truth is (fitted row, outcome), as `outcomes_to_fit` gives it
    classes: tuple[int, ...]  # of those outcomes
    # Only the first of a text's copies has a say in which terms are kept, and whether they help.
    is_first: Bools


def learn_texts(
    typed: Typed,
    candidates: Sequence[Candidate],
    training: TextRows,
    target: Target,
    scratch: Scratch | None,
    *,
    checks: bool,
) -> Learned:
    """Replace each candidate that helps by a column of text. With `checks`, look for leaks too."""
    sample = _sample(typed, candidates, training, target)
    truth, subjects = training.truth[sample.places], training.subjects[sample.places]
    inputs = Typed(typed.schema, sample.rows.values, ())
    baseline = Baseline(linear_design(typed.schema, sample.rows.values), sample.rows, subjects)
    identities = _identities(typed.schema, training.table.take(sample.places))
    files = scratch or Scratch()  # Nameless files need no tidying up.
    used, findings = [], []
    for done, candidate in enumerate(candidates):
        files.progress("Reading text", done / len(candidates))
        name, terms = candidate.name, _terms_of(candidate, training, sample, identities)
        hashes = terms.described[:, 2] if name in inputs.schema.names else None
        if not (candidate.is_asked_for or baseline.gains_by(terms.matrix, hashes)):
            reason = "free text whose words predict nothing on held-out rows"
            typed = _set_aside(typed, name, reason) if candidate.is_prose else typed
            continue
        reason, finding = _leak(terms, inputs, truth, subjects, target) if checks else ("", None)
        findings += [finding] if finding else []
        if reason:
            typed = _set_aside(typed.without({name: reason}), name, reason)
        else:
            used.append(terms)
    if not used:
        return Learned(typed, None, tuple(findings))

    texts = _texts_of(used, inputs, training, sample, files)
    scores = texts.fit(np.ones((len(truth), 1), bool))
    for terms, text, own in zip(used, texts.texts, scores, strict=True):
        column, values = _column_of(terms, text.every_row, own[:, 0], sample.classes, target)
        typed = typed.with_column(column, values, scratch)
    return Learned(typed, texts, tuple(findings))


def _sample(
    typed: Typed, candidates: Sequence[Candidate], training: TextRows, target: Target
) -> _Sampled:
    entries = min(_MOST_ENTRIES, _MOST_WORK / min(len(target.classes) or 1, 20))
    most = min(_MOST_ROWS, int(entries / (1 + sum(each.size for each in candidates))))
    places = np.sort(random_rows(len(training.truth), most))
    classes, outcomes = outcomes_to_fit(training.truth[places], target)
    firsts = np.unique(training.pastes[places], return_index=True)[1]
    is_first = np.isin(np.arange(len(places)), firsts)
    weights = training.weights[places] * is_first
    rows = Rows(typed.values[places], outcomes, weights, training.folds[places])
    return _Sampled(places=places, rows=rows, classes=classes, is_first=is_first)


def _identities(schema: Schema, table: Table) -> dict[str, Ints]:
    """By identifier: whose each row is. One regular among passers-by is not found as a subject."""
    names = (c.name for c in schema.unused if c.kind_if_kept in ("category", "number"))
    return {
        name: parse_groups(table, name)
        for name in names
        if not is_nested(cells := table.column(name)) and cells.n_unique() > len(cells) / 2
    }


def _terms_of(
    candidate: Candidate, training: TextRows, sample: _Sampled, identities: Mapping[str, Ints]
) -> _Terms:
    """Keep the terms that enough subjects have. Rows that share an identifier count as one."""
    name, cells = candidate.name, candidate.cells(training.table).gather(sample.places)
    holders = training.loose_groups if name in training.judged_by_rows else training.subjects
    holders = holders[sample.places]
    for whose in (codes for other, codes in identities.items() if other != name):
        holders = join_up_to(dense(holders), whose, LARGEST_SHARE * len(cells))
    lexicon = fit_lexicon(
        cells.filter(sample.is_first),
        holders[sample.is_first],
        by_letters=candidate.by_letters,
        is_unspaced=candidate.is_unspaced,
    )
    return _Terms(candidate, cells, lexicon, *lexicon.matrix(cells, candidate.missing))


def _texts_of(
    used: Sequence[_Terms], inputs: Typed, training: TextRows, sample: _Sampled, scratch: Scratch
) -> Texts:
    """Gather what fitting the scores needs. `inputs` are those of the sample."""
    others = inputs.without({terms.candidate.name: "" for terms in used})
    has_company = len(used) + len(others.schema.used) > 1 and len(sample.classes) <= FEW_CLASSES
    loose = replace(sample.rows, folds=training.loose_folds[sample.places])
    return Texts(
        texts=[_fitted(terms, loose, training.table, scratch) for terms in used],
        others=linear_design(others.schema, others.values[np.arange(len(loose))])
        if has_company
        else None,
        rows=sample.places,
        outcomes=sample.rows.truth,
        are_classes=bool(sample.classes),
        weights=training.weights[sample.places],
        pastes=training.pastes,
    )


def _column_of(
    terms: _Terms, every_row: EveryRow, scores: Floats, classes: tuple[int, ...], target: Target
) -> tuple[TextColumn, list[Floats]]:
    """The column with these (1 + term, score), and each of its variables in every training row."""
    most = _MOST_TOPICS_IN_NAMES if terms.candidate.by_letters else _MOST_TOPICS_IN_PROSE
    topics = find_topics(terms.matrix, terms.described[:, 2], most)
    column = terms.column(scores, topics, classes)
    listed = random_rows(len(terms.cells), int(_TERMS_LISTED_FROM / (1 + terms.candidate.size)))
    length, *described = every_row.described.T
    column = replace(
        column,
        has_gaps=bool(np.isnan(length).any()),
        words=list_words(column, terms.cells.gather(listed).to_list(), target),
    )
    values = np.zeros((column.scores + topics.shape[1], len(length)), np.float32)
    for block, product in every_row.times(topics):
        centres = np.outer(column.centres[column.scores :], product.any(axis=1))
        values[column.scores :, block] = product.T - centres
    return column, [length.clip(*column.lengths), *described, *values]


def _fitted(terms: _Terms, rows: Rows, table: Table, scratch: Scratch) -> FittedText:
    candidate = terms.candidate
    every_row = EveryRow(terms.described, [terms.matrix])
    if len(rows) < len(table):
        cells = candidate.cells(table)
        every_row = EveryRow.spilled(terms.lexicon, cells, candidate.missing, scratch)
    penalty = best_penalty(terms.matrix, rows)
    return FittedText(
        name=candidate.name,
        is_prose=candidate.is_prose,
        matrix=terms.matrix,
        every_row=every_row,
        penalty=penalty,
    )


def _set_aside(typed: Typed, name: str, reason: str) -> Typed:
    """Give a column that is no input a new reason."""
    aside = UnusedColumn(name=name, reason=reason, kind_if_kept="text")
    columns = (aside if c.name == name and c.kind == "unused" else c for c in typed.schema.columns)
    return replace(typed, schema=Schema(tuple(columns)))


def _leak(
    terms: _Terms, others: Typed, truth: Floats, subjects: Ints, target: Target
) -> tuple[str, Finding | None]:
    """Why the column must be set aside, if it must, and any finding.

    Words alone never prove a leak, since plain praise would pass for one.
    """
    candidate, listed = terms.candidate, np.flatnonzero(terms.lexicon.is_listed)
    # Of terms that tell as much, a word is named rather than a pair, and either before a sign.
    # Without spaces, the longer is nearer to a word.
    signs = terms.lexicon.vocabulary.find(np, find_words(np, characters([TELLING_SIGNS])).hashes)
    sorts = terms.lexicon.sorts[listed] * (-1 if candidate.is_unspaced else 1)
    listed = listed[np.lexsort((sorts, np.isin(listed, signs)))]
    name, blank = candidate.name, np.zeros((len(terms.lexicon.squares), 1))
    column = terms.column(blank, blank[:, :0])

    def spell(rows: Ints, term: int) -> str:
        """A pair that only ever has a comma in it has no spelling."""
        found = column.mentions(terms.cells.gather(rows).to_list())
        return usual_spelling(found, listed[term]) if listed[term] in found.terms else ""

    mentions = (terms.matrix[:, listed] > 0).astype(np.float32)
    words = find_giveaway_words(
        name, mentions, truth, subjects, target, spell, is_prose=candidate.is_prose
    )
    if column.has_gaps and target.classes:
        gaps = [terms.described[:, 0] * 0] * len(column.variables)
        both = others.with_column(column, gaps)
        keep = [name] * candidate.is_asked_for
        values = both.values[np.arange(len(truth))]
        reasons, findings = find_leaks(both.schema, values, truth, subjects, target, keep)
        for finding in (each for each in findings if each.columns == (name,)):
            return reasons.get(name, ""), replace(
                finding, message=f"{finding.message} {words}".strip()
            )
    return "", giveaway_finding(name, words, target) if words else None
