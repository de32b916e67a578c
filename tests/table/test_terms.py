"""Splitting text into terms, against plain Python and scikit-learn."""

import re
import unicodedata

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer

from neurotab.base.limits import MAX_TEXT_CHARACTERS
from neurotab.table import infer_columns, read_table
from neurotab.table.terms import characters, find_terms, find_words, spans


def words_of(*texts):
    return find_words(np, characters(texts))


def spelt(text):
    packed = characters([text])
    words = find_words(np, packed)
    starts, stops = spans(packed, words.starts, words.stops)
    return [f" {text}"[start:stop] for start, stop in zip(starts, stops, strict=True)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Didn't fit - too small!", ["Didn't", "fit", "too", "small", "!"]),
        ("cre\u0300me brule\u0301, Straße", ["cre\u0300me", "brule\u0301", "Straße"]),
        ("很好吃 ok", ["很", "好", "吃", "ok"]),
        ("top👍👍 5€", ["top", "👍", "👍", "5", "€"]),
        ("हिन्दी भाषा", ["हिन्दी", "भाषा"]),
        ("a\x00b\nc", ["a", "b", "c"]),
        ("... \t", []),
    ],
)
def test_words_are_found_in_any_script(text, expected):
    assert spelt(text) == expected


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Crème Brûlée", "CREME  brulee."),
        ("straße", "STRASSE"),
        ("ΟΔΟΣ", "οδός"),
        ("\uff21\uff22\uff23 ﬁne", "abc fine"),
        ("didn\u2019t", "didn't"),
        ("one\r\ntwo", "one two"),
    ],
)
def test_case_accents_and_spacing_change_no_term(first, second):
    assert len(set(words_of(first, second).wholes.tolist())) == 1


@given(st.text(st.characters(max_codepoint=0x24F) | st.sampled_from("한국어がデ好"), max_size=20))
def test_composed_and_decomposed_letters_are_the_same(text):
    forms = (unicodedata.normalize(form, text) for form in ("NFC", "NFD"))
    assert len(set(words_of(*forms).wholes.tolist())) == 1


@given(st.lists(st.text(max_size=12), max_size=5), st.booleans())
def test_a_texts_terms_do_not_depend_on_its_neighbours(texts, by_letters):
    together = words_of(*texts)
    for place, text in enumerate(texts):
        alone = find_terms(np, words_of(text), by_letters=by_letters)
        for own, all_ in zip(alone, find_terms(np, together, by_letters=by_letters), strict=True):
            assert own.hashes.tolist() == all_.hashes[together.texts[all_.words] == place].tolist()


@given(
    st.lists(st.from_regex(r"[abc]{2,5}( [abc]{2,5}){2,6}", fullmatch=True), min_size=1, max_size=6)
)
def test_terms_are_equal_just_where_scikit_learns_are(texts):
    words = words_of(*texts)
    by_words, by_letters = (find_terms(np, words, by_letters=each) for each in (False, True))
    sorts = [("word", 1), ("word", 2), ("word", 3), ("char_wb", 3), ("char_wb", 4)]
    for terms, (analyzer, size) in zip([*by_words[:3], *by_letters[3:]], sorts, strict=True):
        analyse = CountVectorizer(analyzer=analyzer, ngram_range=(size, size)).build_analyzer()
        expected = [term for text in texts for term in analyse(text)]
        pairs = set(zip(expected, terms.hashes.tolist(), strict=True))
        assert len(pairs) == len(set(expected)) == len(set(terms.hashes.tolist()))


def test_the_hashes_that_models_store_follow_their_definition():
    def mixed(items, base):
        total = sum(item * base ** (place + 1) for place, item in enumerate(items)) % 2**64
        return total - 2**64 * (total >= 2**63)

    words = words_of("Très bon")
    expected = [mixed(map(ord, word), 0x9E3779B97F4A7C15) for word in ("tres", "bon")]
    assert words.hashes.tolist() == expected
    pairs = find_terms(np, words, by_letters=False)[1]
    assert pairs.hashes.tolist() == [mixed(expected, 0x94D049BB133111EB)]


def test_only_the_start_of_an_enormous_text_is_read():
    text = "four " * MAX_TEXT_CHARACTERS
    assert words_of(text).counts[0] == len(re.findall("four", text[:MAX_TEXT_CHARACTERS]))


def test_prose_waits_for_training_and_a_few_long_answers_are_categories():
    rows = range(40)
    cells = {
        "prose": [f"This is the {row}th thing that I have to say" for row in rows],
        "chinese": [f"这是我要说的第{row}件事情了" for row in rows],
        "answer": [f"I would say that I agree with this {row % 3} times" for row in rows],
    }
    prose, chinese, answer = infer_columns(read_table(pl.DataFrame(cells))).schema.columns
    assert (prose.reason, prose.kind_if_kept, chinese.kind_if_kept) == ("free text", "text", "text")
    assert answer.kind == "category"
