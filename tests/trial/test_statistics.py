import random

import pytest
from scipy import stats

from ohx.trial import scores
from ohx.trial.plan import Arm, Cell, Measures, Plan
from ohx.trial.records import Grade
from ohx.trial.stats import estimate, paired


def plan_of(*arms, models=(), **measures):
    return Plan(
        arms={name: Arm(name=name, models=models) for name in arms},
        measures=Measures(baseline=arms[0], **measures),
    )


def grades(runs=1, **arms):
    return {
        Cell(arm, f"t{task}", "", run): Grade(passed=passed, total=10)
        for arm, tasks in arms.items()
        for task, passed in enumerate(tasks)
        for run in range(runs)
    }


@pytest.mark.parametrize(("wins", "size"), [(0, 5), (3, 10), (7, 7)])
def test_whole_scores_get_the_exact_binomial_interval(wins, size):
    found = estimate([1] * wins + [0] * (size - wins), 0.9)
    assert (found.low, found.high) == pytest.approx(stats.binomtest(wins, size).proportion_ci(0.9))


def test_a_paired_difference_by_hand():
    found = paired([0.1, 0.2, 0.3, 0.4, 0.5, 0.6], 0.95)
    # The standard error is 0.0764, and t at five degrees of freedom is 2.571.
    assert (found.difference, found.low, found.high, found.p) == pytest.approx(
        (0.35, 0.1537, 0.5463, 2 / 64), abs=1e-4
    )
    assert found.clear


@pytest.mark.parametrize(
    ("b", "said"),
    [
        ([9] * 6, "b did better than a, by 40.0 points over 6 tasks."),
        ([1] * 6, "a did better than b, by 40.0 points over 6 tasks."),
        ([9] * 5, "too small to tell which is better: they differ on 5 of 5 tasks, and it takes at least 6."),
        ([9], "too small to tell which is better: they differ on 1 of 1 task,"),
        ([9, 9, 9, 9, 1, 1], "too small to tell which is better: a difference of this size could be chance."),
        ([5] * 6, "b and a are level. The sample is too small"),
        ([], "no task has replies from both"),
    ],
)
def test_what_a_sample_can_tell_however_many_runs_it_has(b, said):
    assert said in scores.comparisons(plan_of("a", "b"), grades(runs=20, a=[5] * 6, b=b))[0].conclusion


def test_more_arms_need_more_evidence():
    found = scores.comparisons(plan_of("a", "b", "c"), grades(a=[5] * 6, b=[9] * 6, c=[5] * 6))[0]
    assert (found.confidence, found.paired.clear, found.paired.fewest_tasks) == (0.975, False, 7)


def test_a_model_that_one_arm_missed_makes_no_difference():
    strong, weak = Grade(passed=9, total=10), Grade(passed=1, total=10)
    graded = {
        Cell("a", "t", "strong", 1): strong,
        Cell("b", "t", "strong", 1): strong,
        Cell("a", "t", "weak", 1): weak,
    }
    assert scores.comparisons(plan_of("a", "b", models=("strong", "weak")), graded)[0].paired.difference == 0


def test_the_solved_measure_gives_nothing_for_a_near_miss():
    assert scores.means(plan_of("a", "b", score="solved"), grades(a=[9, 9], b=[10, 0])) == {"a": 0, "b": 0.5}


def test_equal_arms_are_seldom_told_apart():
    chance = random.Random(3)
    found = [
        paired([chance.randint(0, 4) / 4 - chance.randint(0, 4) / 4 for _ in range(8)], 0.95)
        for _ in range(100)
    ]
    assert sum(each.clear for each in found) <= 5
