"""SysAdmin: a network of machines, each of which fails sooner when its neighbour has."""

from typing import Literal

import numpy as np

from itcb_jax.models.mdp import arguments
from itcb_jax.models.mdp.environment import MDPEnvironment
from itcb_jax.numerics import checks
from itcb_jax.worlds.assembly import environment, payments

# The chance that a running machine stays so, if its neighbour is down, and if it runs.
_SURVIVAL = 0.7, 0.95


def sysadmin(
    machines: int = 4,
    topology: Literal["ring", "star"] = "ring",
    horizon: int = 10,
    recovery: float = 0.05,
    noise_std: float | None = None,
) -> MDPEnvironment:
    """SysAdmin (Guestrin, Koller and Parr, 2001), as a factored MDP. All machines start running.

    State variable i is 1 if machine i runs, and each running machine pays 1 a step. Action i
    reboots machine i, which then runs for certain, and action ``machines`` does nothing. Otherwise
    a running machine stays so with probability 0.95, or 0.7 if its neighbour is down: the
    dynamics of the 2011 planning competition, without its charge for a reboot.

    Args:
        machines: how many.
        topology: in a ring, machine i's neighbour is i - 1. In a star it is machine 0, the server,
            which has none itself.
        horizon: the steps in an episode.
        recovery: the chance that a machine which is down comes back by itself.
        noise_std: Gaussian noise on each machine's reward. With any number, even 0,
            :func:`itcb_jax.flatten` pays the sum, where by default it pays all or nothing.
    """
    count = checks.count("machines", machines, least=2, most=arguments.MOST_VARIABLES - 1)
    is_ring = checks.one_of("topology", topology, "ring", "star") == "ring"
    revival = float(checks.probability("recovery", recovery))
    scopes, factors = [], []
    for machine in range(count):
        neighbour = (machine - 1) % count if is_ring else 0
        running = np.empty((2, 2, count + 1))  # by its own state, its neighbour's, and the action
        running[0], running[1] = revival, np.array(_SURVIVAL)[:, None]
        running[..., machine] = 1
        if neighbour == machine:
            scopes.append([machine, count])
            running = running[:, 1]
        else:
            scopes.append([machine, neighbour, count])
        factors.append(np.stack([1 - running, running], -1))

    own = [[machine] for machine in range(count)]
    layout = arguments.layout([2] * count, [count + 1], scopes, own, horizon)
    tables = arguments.Tables(layout, factored=True)
    noise = None if noise_std is None else checks.nonnegative("noise_std", noise_std)
    return environment(
        layout,
        tables.transitions("transitions", factors, checks.distributions),
        payments(tables.rewards("rewards", (0, 1), checks.finite), noise),
        layout.states - 1,
    )
