import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from refitting import FAR, evaluator_of

from ld50 import Threat
from ld50.core.records import Records
from ld50.routes.count_search import cycling, mixed, search
from ld50.routes.near_target import copies, offer_copies
from ld50.routes.pruning import pruned


def doubled_and_bisected(works):
    high = next((2**power for power in range(9) if works(2**power)), None)
    low = high and high // 2
    while high and high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if works(middle) else (middle, high)
    return high


@pytest.mark.parametrize("climb", [False, True])
@pytest.mark.parametrize("dose", [1, 2, 7, 9, 30, 129, 256])
def test_finds_the_least_count_where_more_never_hurts(dose, climb):
    evaluator, _, rule = evaluator_of(lambda poison: len(poison) >= dose)
    assert search(evaluator, "copies", copies(evaluator.problem), climb=climb)
    assert len(evaluator.best) == dose
    assert len(rule.asked) <= 20


def test_finds_a_small_count_that_bisection_skips():
    evaluator, _, _ = evaluator_of(lambda poison: len(poison) == 3 or len(poison) >= 20)
    offer_copies(evaluator)
    assert len(evaluator.best) == 3


def test_finds_a_route_that_fails_again_at_the_budget():
    evaluator, _, _ = evaluator_of(lambda poison: 15 <= len(poison) <= 60)
    search(evaluator, "decoys", copies(evaluator.problem))
    assert len(evaluator.best) == 15


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.sets(st.integers(1, 40)), st.integers(1, 300), st.integers(1, 300))
def test_copies_never_lose_to_doubling_and_bisection(lucky, sure, rival):
    def works(count):
        return count in lucky or count >= sure

    evaluator, _, _ = evaluator_of(lambda poison: poison.rows[0, 0] == 0 or works(len(poison)))
    evaluator.offer("rival", evaluator.problem.valid.records(np.zeros(3), rival))
    offer_copies(evaluator)
    assert len(evaluator.best) <= min(rival, doubled_and_bisected(works) or rival)


def test_a_route_that_cannot_win_costs_one_replay():
    evaluator, _, rule = evaluator_of(lambda poison: len(poison) >= 20)
    offer_copies(evaluator)
    rule.asked.clear()
    assert not search(evaluator, "other", cycling(evaluator.problem, FAR + 1))
    assert rule.asked == [19]
    assert evaluator.routes[-1].note == "not found within 19"


def test_keeps_to_the_budget_of_records():
    evaluator, _, rule = evaluator_of(lambda poison: len(poison) > 50, threat=Threat(budget=50))
    assert not offer_copies(evaluator)
    assert max(rule.asked) == evaluator.searched == 50


def test_claims_only_the_counts_that_it_reached_before_the_refits_ran_out():
    evaluator, _, rule = evaluator_of(lambda poison: False, refits=4)
    offer_copies(evaluator)
    assert rule.asked == [1, 2, 4, 8]
    assert evaluator.searched == 8
    assert evaluator.effort.cut_short


def test_a_mixture_has_the_count_asked_for_and_no_duplicates_if_they_are_banned():
    problem = evaluator_of(None, threat=Threat(duplicates=False))[0].problem
    poison = mixed(copies(problem), cycling(problem, FAR + 1), share=0.75)(8)
    assert np.isclose(poison.expanded(), FAR).all(axis=1).tolist() == [True] * 6 + [False] * 2
    assert problem.valid.allows(poison)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=1, max_size=5))
def test_pruning_leaves_just_the_records_that_are_needed(runs):
    needed, spare = np.array([(1, 0), *runs]).T
    schema = evaluator_of(None)[1].schema
    rows = np.repeat(np.arange(len(needed)), 3)

    def counts(poison):
        return np.bincount(poison.expanded()[:, 0].astype(int), minlength=len(needed))

    poison = Records.of(schema, rows, needed + spare)
    fewer = pruned(poison, lambda less: (counts(less) >= needed).all(), attempts=200)
    assert counts(fewer).tolist() == needed.tolist()
