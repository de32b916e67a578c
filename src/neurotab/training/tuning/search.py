"""The search: propose a pack, train it, write it down, and go on until the budget is spent."""

import itertools
import math
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial

from neurotab.training.tuning.journal import Journal
from neurotab.training.tuning.proposals import Proposer
from neurotab.training.tuning.space import Space
from neurotab.training.tuning.trials import PACK_SIZE, Bench, Trial, try_pack, try_starts
from neurotab.training.workers import Workers, working_until

_FEWEST_AT_ONCE = 6


@dataclass(frozen=True)
class Found:
    """What a search leaves. Both are empty if the time ran out before it could begin."""

    starts: list[Trial]
    trials: list[Trial]
    resumed: int


def search(
    bench: Bench,
    space: Space,
    journal: Journal,
    workers: Workers,
    *,
    seconds: float,
    most_trials: float,
    seed: int,
) -> Found:
    """Try designs. The time that the journal's trials took counts towards `seconds`."""
    packs, spent = journal.read()
    began = time.perf_counter() - spent

    def count() -> int:
        return sum(len(trials) for number, trials in packs.copy().items() if number)

    def tick() -> None:
        share = max((time.perf_counter() - began) / max(seconds, 1e-9), count() / most_trials)
        workers.progress("Searching", min(share, 1.0))

    def run(number: int, task: Callable[[Workers], list[Trial]], workers: Workers) -> None:
        trials = task(workers)
        journal.write(number, trials, time.perf_counter() - began)
        packs[number] = trials

    resumed = count()
    with working_until(began + seconds, workers, tick) as shift:
        if 0 not in packs:
            shift.start(partial(run, 0, partial(try_starts, bench, space, seed))).result()
        sound = [trial for trial in packs.get(0, ()) if trial.loss is not None]
        if not sound:
            return Found(packs.get(0, []), [], 0)
        to_beat = min(sound, key=lambda trial: trial.loss or 0.0)
        proposer = Proposer(space, bench.work)
        running: dict[int, Future[None]] = {}
        told, planned = 0, resumed
        for number in itertools.count(1):
            if planned >= most_trials:
                break
            while told < _known_before(number):
                if told in running:
                    running.pop(told).result()
                proposer.tell(packs.get(told, ()))
                told += 1
            if time.perf_counter() > began + seconds:
                break
            if number not in packs:
                own_seed = seed * 2**20 + number
                pack = proposer.propose(
                    number, int(min(PACK_SIZE, most_trials - planned)), own_seed
                )
                task = partial(try_pack, bench, space, pack, to_beat, own_seed)
                running[number] = shift.start(partial(run, number, task))
                planned += len(pack)
        for future in running.values():
            future.result()
    return Found(packs[0], [trial for n in sorted(packs)[1:] for trial in packs[n]], resumed)


def _known_before(number: int) -> int:
    """How many packs a proposal learns from. Later ones may still be running.

    As this ignores which have in fact finished, neither the machine nor a pause changes a search.
    """
    return max(1, min(number - _FEWEST_AT_ONCE + 1, math.ceil(0.8 * number)))
