from . import analysis as analysis
from . import conformance as conformance
from . import fitting as fitting
from . import random as random
from . import theory as theory
from . import worlds as worlds
from .agents.base import Agent as Agent
from .agents.bayes_ucb import bayes_ucb as bayes_ucb
from .agents.gp_ucb import gp_ucb as gp_ucb
from .agents.greedy import epsilon_greedy as epsilon_greedy
from .agents.greedy import greedy as greedy
from .agents.information_directed import information_directed as information_directed
from .agents.lin_ucb import lin_ucb as lin_ucb
from .agents.rlsvi import rlsvi as rlsvi
from .agents.thompson import thompson as thompson
from .agents.ucb import information_ucb as information_ucb
from .agents.ucb import tight_ucb as tight_ucb
from .agents.ucbvi import ucbvi as ucbvi
from .agents.ucrl2 import ucrl2 as ucrl2
from .agents.uniform import uniform_random as uniform_random
from .conjugate.dirichlet_information import dirichlet_information as dirichlet_information
from .conjugate.dirichlet_information import (
    dirichlet_information_after as dirichlet_information_after,
)
from .conjugate.dirichlet_information import min_dirichlet_information as min_dirichlet_information
from .conjugate.gaussian_information import gaussian_information as gaussian_information
from .conjugate.gaussian_information import gaussian_information_after as gaussian_information_after
from .experiments.run import run_experiment as run_experiment
from .models.bandit import BanditBelief as BanditBelief
from .models.bandit import BanditEnvironment as BanditEnvironment
from .models.bernoulli.bandit import bernoulli_bandit as bernoulli_bandit
from .models.linear.actions import sphere_actions as sphere_actions
from .models.linear.actions import uniform_actions as uniform_actions
from .models.linear.gaussian_process import gaussian_process_bandit as gaussian_process_bandit
from .models.linear.priors import contextual_linear_bandit as contextual_linear_bandit
from .models.linear.priors import linear_bandit as linear_bandit
from .models.mdp.confidence import optimistic_values as optimistic_values
from .models.mdp.environment import Trajectory as Trajectory
from .models.mdp.flatten import flatten as flatten
from .models.mdp.priors import factored_mdp as factored_mdp
from .models.mdp.priors import gaussian_rewards as gaussian_rewards
from .models.mdp.priors import tabular_mdp as tabular_mdp
from .numerics.choice import random_argmax as random_argmax
from .numerics.struct import static as static
from .protocols import AssumptionWarning as AssumptionWarning
from .protocols import Belief as Belief
from .protocols import ConfidenceSet as ConfidenceSet
from .protocols import Environment as Environment
from .protocols import UnsupportedError as UnsupportedError
from .protocols import optimal_value as optimal_value
from .simulation.recorders import Recorder as Recorder
from .simulation.recorders import Snapshot as Snapshot
from .simulation.simulate import simulate as simulate
from .sweeps.load import load as load
from .sweeps.replay import replay as replay
from .sweeps.sweep import sweep as sweep

__version__: str
