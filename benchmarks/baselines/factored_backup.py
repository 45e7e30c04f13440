"""A factored MDP's backup in Numba: the next state's variables are summed out one at a time.

A stage turns values over (this variable, the `rest`, an `old` context) into values over (the rest,
a `new` x `old` context), where a context is the current variables that the factors so far read.
The longer of `rest` and `old` is kept innermost, so that every inner loop vectorises.
"""

import math
from typing import NamedTuple

import numba
import numpy as np

from benchmarks.baselines.loop_parts import compiled


class Structure(NamedTuple):
    """Index tables. Factors are in the order of elimination, and a pair is state * actions + action."""

    states: int
    actions: int
    sizes: np.ndarray
    largest_size: int
    """Among the state and action variables."""
    stages: np.ndarray
    """[factor, (size, rest, new, old, its first context)]. Unsigned: negative indices cost a test."""
    context_rows: np.ndarray
    """The transition row of each context of each stage."""
    pair_contexts: np.ndarray
    """Each pair's context after the last stage."""
    transition_rows: np.ndarray
    """[factor, pair]."""
    reward_rows: np.ndarray
    first_rows: np.ndarray
    """Each transition factor's first row, and then their number."""
    reward_row_count: int
    largest_stage: int


def structure(state_sizes, action_sizes, transition_scopes, reward_scopes):
    """Order the factors greedily, by the size of what each leaves, and tabulate the rows."""
    sizes, left, seen = [*state_sizes, *action_sizes], list(range(len(state_sizes))), []

    def volume(variables):
        return math.prod(sizes[variable] for variable in variables)

    def digits(variables):
        grid = np.indices([sizes[variable] for variable in variables]).reshape(len(variables), -1)
        return dict(zip(variables, grid, strict=True))

    def index(scope, values):
        return np.ravel_multi_index([values[v] for v in scope], [sizes[v] for v in scope])

    order, stages, context_rows, first_rows = [], [], [], [0]
    while left:
        factor = min(left, key=lambda f: volume({*seen, *transition_scopes[f]}) / sizes[f])
        scope = transition_scopes[factor]
        new = [variable for variable in scope if variable not in seen]
        left.remove(factor)
        order.append(factor)
        first_context = sum(map(len, context_rows))
        stages.append((sizes[factor], volume(left), volume(new), volume(seen), first_context))
        seen = new + seen
        context_rows.append(first_rows[-1] + index(scope, digits(seen)))
        first_rows.append(first_rows[-1] + volume(scope))

    pairs = digits([*order, *range(len(order), len(sizes))])
    first_rewards = np.cumsum([0, *map(volume, reward_scopes)])
    rows = [first_rows[i] + index(transition_scopes[f], pairs) for i, f in enumerate(order)]
    rewards = [first_rewards[i] + index(scope, pairs) for i, scope in enumerate(reward_scopes)]
    tables = np.concatenate(context_rows), index(seen, pairs), rows, rewards
    return Structure(
        math.prod(state_sizes),
        math.prod(action_sizes),
        np.array([sizes[factor] for factor in order]),
        max(sizes),
        np.array(stages, np.uint64),
        *(np.array(table, np.uint32) for table in tables),
        np.array(first_rows),
        int(first_rewards[-1]),
        max(math.prod(state_sizes), *(math.prod(stage[1:4]) for stage in stages)),
    )


def _stage(contexts_innermost):
    """A stage for one layout. `chances` is [each next value and then half the radius, context]."""
    along = np.uint64(contexts_innermost)

    @compiled
    def average(values, start, gap, size, chances, context, out, target, length):
        for k in range(length):
            low, high, at = values[start + k], values[start + gap + k], context + k * along
            out[target + k] = chances[0, at] * low + chances[1, at] * high
        for y in range(numba.uint64(2), size):
            for k in range(length):
                out[target + k] += chances[y, context + k * along] * values[start + y * gap + k]

    @compiled
    def maximise(values, start, gap, size, chances, context, out, target, length, work):
        """The best average in an L1 ball: mass moves to the top value, from the worst first."""
        if size == 2:
            for k in range(length):
                low, high, at = values[start + k], values[start + gap + k], context + k * along
                worse = chances[0, at] if low < high else 1 - chances[0, at]
                kept = max(worse - chances[-1, at], 0.0)
                out[target + k] = max(low, high) - kept * abs(high - low)
            return
        top, kept = 0, 1
        for y in range(size):
            for k in range(length):
                highest = max(work[top, k] if y else 0.0, values[start + y * gap + k])
                work[top, k] = out[target + k] = highest
        for y in range(size):
            for k in range(length):
                work[kept, k] = -chances[-1, context + k * along]
            for z in range(size):
                for k in range(length):
                    own, other = values[start + y * gap + k], values[start + z * gap + k]
                    is_first = (other < own) | ((other == own) & (z <= y))
                    work[kept, k] += is_first * chances[z, context + k * along]
            for k in range(length):
                mass = min(max(work[kept, k], 0.0), chances[y, context + k * along])
                out[target + k] -= mass * (work[top, k] - values[start + y * gap + k])

    @compiled
    def stage(values, out, work, chances, size, rest, new, old, first, optimistic):
        for i in range(rest if contexts_innermost else old):
            for j in range(new):
                if contexts_innermost:
                    start, gap, length = i * old, rest * old, old
                    context, target = first + j * old, (i * new + j) * old
                else:
                    start, gap, length = i * size * rest, rest, rest
                    context, target = first + j * old + i, (j * old + i) * rest
                if optimistic:
                    maximise(values, start, gap, size, chances, context, out, target, length, work)
                else:
                    average(values, start, gap, size, chances, context, out, target, length)

    return stage


_early_stage, _late_stage = _stage(False), _stage(True)


@compiled
def expect(values, spare, work, chances, stages, optimistic):
    """The next state's (optimistic) value in each context. It overwrites `values` and `spare`."""
    is_late = False
    for factor in range(len(stages)):
        size, rest, new = stages[factor, 0], stages[factor, 1], stages[factor, 2]
        old, first = stages[factor, 3], stages[factor, 4]
        if old > rest and not is_late:
            for i in range(old):
                for j in range(size * rest):
                    spare[j * old + i] = values[i * size * rest + j]
            values, spare, is_late = spare, values, True
        if is_late:
            _late_stage(values, spare, work, chances, size, rest, new, old, first, optimistic)
        else:
            _early_stage(values, spare, work, chances, size, rest, new, old, first, optimistic)
        values, spare = spare, values
    return values
