"""Synthetic reviews, names and job titles, whose telling words are known."""

from functools import cache

import numpy as np
import polars as pl

import neurotab

BAD = ("returned", "cheap", "déchiré", "itchy", "broken")
GOOD = ("lovely", "perfect", "sturdy", "soft", "élégant")
_SYLLABLES = [first + second for first in "bdfgklmnprstvz" for second in "aeiou"]


def nonsense(count, seed=0, syllables=3):
    """Words that mean nothing, each once."""
    rng = np.random.default_rng([seed, 77])
    words = ("".join(rng.choice(_SYLLABLES, syllables)) for _ in range(2 * count))
    return list(dict.fromkeys(words))[:count]


def reviews(rows=900, seed=0, *, good=GOOD, bad=BAD, filler=None, space=" ", length=18):
    """Each review has three telling words among others. The more are bad, the likelier a return."""
    rng = np.random.default_rng([seed, 5])
    good, bad = list(good), list(bad)
    filler = filler or nonsense(150)
    counts, price = rng.integers(0, 4, rows), rng.uniform(10, 90, rows).round(2)
    texts = []
    for count in counts:
        words = [*rng.choice(bad, count), *rng.choice(good, 3 - count), *rng.choice(filler, length)]
        texts.append(space.join(rng.permutation(words)))
    logits = 1.6 * (counts - 1.9) + (price - 50) / 40
    return pl.DataFrame(
        {
            "price": price,
            "Review": texts,
            "sent back": np.where(rng.random(rows) < 1 / (1 + np.exp(-logits)), "yes", "no"),
            "logit": logits,
        }
    )


def people(rows, seed=0):
    """Names whose parts recur, and mean nothing."""
    rng = np.random.default_rng([seed, 6])
    first, last = (rng.choice(nonsense(120, own), rows) for own in (1, 2))
    return [f"{one.title()} {other.title()}" for one, other in zip(first, last, strict=True)]


def jobs(rows=900, seed=0):
    """Pay follows from the parts of a title, of which there are hundreds."""
    rng = np.random.default_rng([seed, 7])
    ranks = {"Trainee": -12, "Junior": -6, "Senior": 8, "Chief": 25, "Deputy": 14}
    grades, trades = {"I": 0, "II": 4, "III": 8}, nonsense(40, 3)
    rank, grade = rng.choice(list(ranks), rows), rng.choice(list(grades), rows)
    trade = rng.integers(len(trades), size=rows)
    years = rng.integers(0, 30, rows)
    pay = 50 + np.array([ranks[r] + grades[g] for r, g in zip(rank, grade, strict=True)])
    titles = [f"{r} {trades[t].title()} {g}" for r, t, g in zip(rank, trade, grade, strict=True)]
    noise = rng.normal(0, 2, rows)
    return pl.DataFrame({"title": titles, "years": years, "pay": pay + trade % 7 + years + noise})


@cache
def review_model():
    return neurotab.train(reviews().drop("logit"), target="sent back", effort="fast")
