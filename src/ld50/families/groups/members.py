"""A group's rows one by one: the problem of hiding each, and which of them some poison hides."""

from dataclasses import replace

from ld50.core.arrays import Floats, Mask
from ld50.core.contract import Attack
from ld50.core.evaluator import attempt
from ld50.core.goals import GroupUnflagged, goal_for
from ld50.core.groups import Group
from ld50.core.isolation import isolated
from ld50.core.problem import Deployment, Problem
from ld50.core.records import Records, Target


def is_for_group(problem: Problem) -> bool:
    """Tell whether the goal is about a group."""
    return isinstance(problem.goal, GroupUnflagged)


def group_of(problem: Problem) -> Group:
    """Give the problem's target, which must be a group."""
    assert isinstance(problem.goal, GroupUnflagged)
    return problem.goal.target


def hidden_after(
    problem: Problem, poison: Records, part: Group, seed: int | None = None
) -> Mask | None:
    """Say which judged rows of some part of the group the poison hides. None if training raises."""
    goal = problem.goal
    assert isinstance(goal, GroupUnflagged)
    with isolated(problem.detector.seed_for(seed)):
        return attempt(lambda: goal.hidden(problem.train(poison, seed), part))[0]


def for_row(problem: Problem, row: Floats) -> Problem:
    """Pose the problem for one new row, with all the poison that is valid for the group."""
    return replace(problem, goal=goal_for(Target(row), problem.goal.name, problem.cluster))


def own_attacks(problem: Problem) -> list[Attack]:
    """List the attacks on one row that are not also tried on a group: those of a family."""
    return [attack for attack in problem.attacks if not attack.serves_groups]


class Members:
    """Poses the problem of each of a group's rows, with some poison taken for clean data.

    A detector that is fitted on its targets gets the group's other rows too, unless `alone`.
    """

    def __init__(self, problem: Problem, poison: Records, alone: bool = False) -> None:
        group, deployment, data = group_of(problem), problem.deployment, problem.data
        self._problem, self._group = problem, group
        self._in_fit = group.in_training or (deployment.mode == "transductive" and not alone)
        added = poison + group.added(data.schema) if self._in_fit else poison
        if added:
            detector = problem.detector
            data = replace(data.plus(added), other_rows=data.other_rows)
            refitted = detector.plugins.adapt(detector.estimator, data, detector.seed)
            deployment = Deployment(refitted, problem.schedule)
        self._deployment = deployment

    def problem(self, place: int) -> Problem:
        """Give the problem of the judged row at this place."""
        group, deployment = self._group, self._deployment
        position = int(group.places_in_fit[place] % len(deployment.data)) if self._in_fit else 0
        target = Target(group.rows[place], position=position, in_training=self._in_fit)
        # Another fit numbers its clusters anew, and any cluster is no harder to join than one.
        cluster = self._problem.cluster if deployment is self._problem.deployment else None
        goal = goal_for(target, self._problem.goal.name, cluster)
        return replace(self._problem, deployment=deployment, goal=goal)
