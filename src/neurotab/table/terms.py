"""From texts to their terms: words, runs of words, and groups of letters.

Many texts are worked on at once, as one array of code points, and a term is known by its hash. The
arithmetic is written against the array API, so that ONNX can trace it. Models store these hashes,
so neither the tidying nor the mixing may change without a new model format.
"""

import sys
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from neurotab.base.arrays import Array, Ints, Namespace
from neurotab.base.limits import MAX_TEXT_CHARACTERS

# A tidied character is a code point, or one of these. 0 stands for nothing at all.
SPACE, END = 1, 2  # between words, and between texts
ALONE = 1 << 19  # added to a character that is a word by itself
_BITS = 20  # of a tidied character. Up to three are packed into one number.
_PARTS = 3
_IS_KNOWN = 1 << 62

# Marks that only say how a letter sounds, and that people often leave out.
_ACCENTS = (
    *((0x0300, 0x036F), (0x1AB0, 0x1AFF), (0x1DC0, 0x1DFF), (0x20D0, 0x20FF), (0xFE00, 0xFE2F)),
    *((0x0591, 0x05C7), (0x064B, 0x065F), (0xE0100, 0xE01EF)),
)
_IDEOGRAPHS = ((0x3400, 0x9FFF), (0xF900, 0xFAFF), (0x20000, 0x3FFFF))
_APOSTROPHES = "'\u2019\u02bc"
TELLING_SIGNS = "!?%+#"
_EDGE_WORDS = 10  # that open or close a text, where writers give their verdict
_PLACES = 64  # after which the factors of letters and words repeat


def _factors(base: int, count: int) -> Ints:
    """The powers of an odd number, which wrap around as 64-bit arithmetic does."""
    return np.array([pow(base, n + 1, 2**64) for n in range(count)], np.uint64).view(np.int64)


_OF_LETTER = _factors(0x9E3779B97F4A7C15, _PLACES)
_OF_WORD = _factors(0xBF58476D1CE4E5B9, _PLACES)
_IN_RUN = _factors(0x94D049BB133111EB, 3).tolist()
_IN_OPENING, _IN_CLOSING = _factors(0xFF51AFD7ED558CCD, 2).tolist()
_IN_GROUP = _factors(0xD6E8FEB86659FD93, 4).tolist()


def tidy_character(character: str) -> int:
    """Pack what is left of a character without its case and accents.

    >>> tidy_character("É") == tidy_character("e") == ord("e"), tidy_character("-") == SPACE
    (True, True)
    >>> tidy_character("ß") == ord("s") + (ord("s") << 20), tidy_character("\\u0301")
    (True, 0)
    """
    plain = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold())
    codes = [code for code in map(_code, plain) if code][:_PARTS]
    codes = codes[:1] if set(codes) == {SPACE} else codes
    return sum(code << (_BITS * place) for place, code in enumerate(codes))


def _code(character: str) -> int:
    point, category = ord(character), unicodedata.category(character)
    if category == "Mn" and any(low <= point <= high for low, high in _ACCENTS):
        return 0
    if character in _APOSTROPHES:
        return 0
    if category == "Cf" and point != 0x200B:  # Thai parts its words with a space of no width.
        return 0
    if any(low <= point <= high for low, high in _IDEOGRAPHS):
        return point + ALONE
    if category[0] in "LMN":
        return point
    # Python may be older than an emoji.
    is_sign = category in ("So", "Sc") or character in TELLING_SIGNS or point >> 12 == 0x1F
    return point + ALONE if is_sign else SPACE


@cache
def _tidied_so_far() -> Ints:
    """`tidy_character` by code point, filled as they are met. Untouched pages take no memory."""
    return np.zeros(sys.maxunicode + 1, np.int64)


def characters(texts: Sequence[str]) -> Ints:
    """Every text's characters as `tidy_character` packs them, with `END` around each text."""
    cut = [text[:MAX_TEXT_CHARACTERS] for text in texts]
    joined = " ".join(["", *cut, ""]).encode("utf-32-le", "surrogatepass")
    points, known = np.frombuffer(joined, np.uint32), _tidied_so_far()
    packed = known.take(points)
    if not packed.all():
        for point in np.unique(points[packed == 0]).tolist():
            known[point] = tidy_character(chr(point)) | _IS_KNOWN
        packed = known.take(points)
    packed ^= _IS_KNOWN
    packed[np.add.accumulate([0, *(len(text) + 1 for text in cut)])] = END
    return packed


def _unpack(xp: Namespace, packed: Array) -> Array:
    """(character,) -> (character, part), with 0 where a character has fewer parts."""
    return xp.stack([(packed >> _BITS * n) & ((1 << _BITS) - 1) for n in range(_PARTS)], axis=1)


@dataclass(frozen=True, slots=True)
class Words:
    """The words of some texts."""

    codes: Array  # (tidied character,)
    starts: Array  # (word,) places in `codes`
    stops: Array
    hashes: Array  # (word,)
    texts: Array  # (word,) which text each is in
    firsts: Array  # (text + 1,) each text's first word, and then the number of all words
    wholes: Array  # (text,) a hash of all its words, in order

    @property
    def counts(self) -> Array:
        """(text,) how many words each has."""
        return self.firsts[1:] - self.firsts[:-1]


def find_words(xp: Namespace, packed: Array) -> Words:
    """Split `characters` into words. An ideograph, an emoji or a sign such as `!` is one word."""
    codes = packed
    if xp is not np or not packed.all() or packed.max() >> _BITS:
        codes = xp.reshape(_unpack(xp, packed), (-1,))
        codes = codes[codes > 0]
    is_part, is_alone = codes > END, codes >= ALONE
    joins = is_part & ~is_alone
    is_cut = ~(joins[:-1] & joins[1:])
    starts = _places(xp, is_part[1:] & is_cut) + 1
    stops = _places(xp, is_part[:-1] & is_cut) + 1
    letters = _places(xp, is_part)
    bounds = _running_sums(xp, stops - starts)  # (word + 1,) among the letters
    hashes = _hash_runs(xp, xp.take(codes, letters), bounds, _OF_LETTER)
    firsts = xp.searchsorted(starts, _places(xp, codes == END))
    wholes = _hash_runs(xp, hashes, firsts, _OF_WORD)
    return Words(codes, starts, stops, hashes, _owners(xp, firsts), firsts, wholes)


def _places(xp: Namespace, marked: Array) -> Array:
    return xp.nonzero(marked)[0]


def _running_sums(xp: Namespace, numbers: Array) -> Array:
    return xp.cumulative_sum(numbers, include_initial=True)


def _owners(xp: Namespace, bounds: Array) -> Array:
    """For runs that lie between `bounds`, the run that each item is in."""
    sizes = bounds[1:] - bounds[:-1]
    return xp.repeat(_places(xp, sizes >= 0), sizes)


def _hash_runs(xp: Namespace, items: Array, bounds: Array, factors: Ints) -> Array:
    """Sum each run's items, each times the factor of its place in the run."""
    starts = xp.repeat(bounds[:-1], bounds[1:] - bounds[:-1])
    places = (xp.arange(0, bounds[-1]) - starts) & (_PLACES - 1)
    sums = xp.take(_running_sums(xp, items * xp.take(xp.asarray(factors), places)), bounds)
    return sums[1:] - sums[:-1]


@dataclass(frozen=True, slots=True)
class Terms:
    """Terms of one sort, as often as they occur. Both arrays are (term,)."""

    hashes: Array
    words: Array  # the word in which each begins
    weight: float  # less for a sort of which a text has many, or which repeats another
    letters: Array = None  # of a group: the place of its second among the codes


def find_terms(xp: Namespace, words: Words, *, by_letters: bool) -> list[Terms]:
    """The words and their pairs, and then three more sorts.

    `by_letters`, for short texts, they are the whole text and groups of three and of four letters.
    Otherwise they are runs of three words, the opening words and the closing words.
    """
    hashes, texts = words.hashes, words.texts
    every, paired = _places(xp, texts >= 0), _places(xp, texts[1:] == texts[:-1])
    pairs = xp.take(hashes, paired) * _IN_RUN[0] + xp.take(hashes, paired + 1) * _IN_RUN[1]
    found = [Terms(hashes, every, 1.0), Terms(pairs, paired, 0.8)]
    if not by_letters:
        goes_on = paired[1:] == paired[:-1] + 1
        runs = paired[:-1][goes_on]
        triples = pairs[:-1][goes_on] + xp.take(hashes, runs + 2) * _IN_RUN[2]
        opening = _places(xp, every - xp.take(words.firsts, texts) < _EDGE_WORDS)
        closing = _places(xp, xp.take(words.firsts, texts + 1) - every <= _EDGE_WORDS)
        return [
            *found,
            Terms(triples, runs, 0.55),
            Terms(xp.take(hashes, opening) * _IN_OPENING, opening, 0.55),
            Terms(xp.take(hashes, closing) * _IN_CLOSING, closing, 0.55),
        ]
    filled = _places(xp, words.counts > 0)
    found.append(Terms(xp.take(words.wholes, filled), xp.take(words.firsts, filled), 1.0))
    # A group has a letter in its middle, and may have the edge of its word on either side.
    codes = xp.where((words.codes == END) | (words.codes >= ALONE), SPACE, words.codes)
    middles = _places(xp, codes > SPACE)
    before, own, after = (xp.take(codes, middles + step) for step in (-1, 0, 1))
    owners = xp.searchsorted(words.starts, middles + 1) - 1
    threes = before * _IN_GROUP[0] + own * _IN_GROUP[1] + after * _IN_GROUP[2]
    longer = _places(xp, after > SPACE)
    fours = xp.take(threes, longer) + xp.take(after, longer + 1) * _IN_GROUP[3]
    return [
        *found,
        Terms(threes, owners, 0.5, middles),
        Terms(fours, xp.take(owners, longer), 0.5, xp.take(middles, longer)),
    ]


def spans(packed: Ints, starts: Ints, stops: Ints) -> tuple[Ints, Ints]:
    """Turn stretches of the words' codes into those of the `characters` that they came from."""
    origins = np.nonzero(_unpack(np, packed))[0]
    # An accent that follows the last letter belongs to it.
    return origins[starts], np.maximum(origins[stops], origins[stops - 1] + 1)
