"""Finding a job's fastest choice, and making sure that its lead is no noise."""

from collections.abc import Callable, Iterator
from itertools import product
from statistics import median
from typing import NamedTuple

from clarray._codegen.tunable import Job, Variant
from clarray._target import Choice

MODES = ("rapid", "normal", "exhaustive")

_RAPID_VALUES = 2
_SCREENING_ROUNDS = 3
# A candidate this much slower in its first round gets no more.
_HOPELESS = 1.3
# An equal candidate wins all but one of the final rounds 1 time in 170.
_FINAL_ROUNDS = 11
_LEAST_GAIN = 1.03


class Outcome(NamedTuple):
    choice: Choice
    """Empty if the defaults stay."""
    untuned_seconds: float
    seconds: float


def search(
    job: Job,
    mode: str,
    earlier: Choice,
    time: Callable[[Variant], float],
    advance: Callable[[float], None],
) -> Outcome:
    """The `earlier` choice competes too. `advance` hears what share has been tried."""
    untuned = job.build({})
    best: Choice = {}
    leader, tried = untuned, {untuned}
    changes = [earlier, *_changes(job, mode)]
    for done, change in enumerate(changes):
        advance(done / len(changes))
        choice = change if mode == "exhaustive" else {**best, **change}
        variant = job.build(choice)
        if variant not in tried and _beats(variant, leader, time):
            best, leader = choice, variant
        tried.add(variant)
    if not best:
        seconds = median(time(untuned) for _ in range(_SCREENING_ROUNDS))
        return Outcome({}, seconds, seconds)
    # The best of many owes some of its lead to luck, so it is judged on new timings.
    old, new = zip(*(_race(untuned, leader, time, number) for number in range(_FINAL_ROUNDS)))
    losses = sum(after >= before for before, after in zip(old, new))
    # Another program's bursts can fall in step with the rounds, but rarely hit them all.
    if losses <= 1 and min(median(old) / median(new), min(old) / min(new)) >= _LEAST_GAIN:
        return Outcome(best, median(old), median(new))
    return Outcome({}, median(old), median(old))


def _changes(job: Job, mode: str) -> Iterator[Choice]:
    """Every combination, or one parameter's value at a time."""
    most = _RAPID_VALUES if mode == "rapid" else None
    settings = [[(name, value) for value in values[:most]] for name, values in job.options.items()]
    if mode == "exhaustive":
        combinations = product(*([None, *each] for each in settings))
        return (dict(filter(None, combination)) for combination in combinations)
    return (dict([setting]) for each in settings for setting in each)


def _beats(variant: Variant, leader: Variant, time: Callable[[Variant], float]) -> bool:
    rounds = []
    for number in range(_SCREENING_ROUNDS):
        try:
            rounds.append(_race(leader, variant, time, number))
        except Exception:  # A driver may refuse a group's size, say. Each has its own errors.
            return False
        if rounds[0][1] > _HOPELESS * rounds[0][0]:
            return False
    old, new = zip(*rounds)
    return bool(min(new) < min(old) and median(new) < median(old))


def _race(
    old: Variant, new: Variant, time: Callable[[Variant], float], number: int
) -> tuple[float, float]:
    """They take turns to go first, so that a drifting clock speed favours neither."""
    seconds = {variant: time(variant) for variant in ((old, new), (new, old))[number % 2]}
    return seconds[old], seconds[new]
