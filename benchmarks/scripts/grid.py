"""A stored grid of as many points as the argument says, and a report on it."""

import sys

import numpy as np

import itcb_jax as itcb

agents = {"ts": itcb.thompson(), "ucb": lambda scale: itcb.information_ucb(0.1, scale)}
grid = {"scale": np.linspace(0.01, 1, int(sys.argv[1]))}
results = itcb.sweep(itcb.bernoulli_bandit(3), agents, 20, seeds=16, grid=grid, out="store")
itcb.analysis.write_report(results, "report")
