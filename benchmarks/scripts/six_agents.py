"""A researcher's small script, with about 0.1 s of work. It runs on release 0.1 as well."""

import itcb_jax as itcb

names = "thompson", "tight_ucb", "ucbvi", "ucrl2", "rlsvi", "epsilon_greedy"
agents = {name: getattr(itcb, name)() for name in names}
results = itcb.sweep(itcb.tabular_mdp(states=6, actions=2, horizon=10), agents, 100, seeds=128)
print(results["regret"].sel(period=100).mean("seed").values)
