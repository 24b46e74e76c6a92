"""Every number that decides whether a finding is made, and how grave it is. `docs/audit.md` gives the reasons."""

# Monte Carlo error
NOISE = 3.0  # standard errors within which two figures are called equal
REFIT_DRAWS = 1000  # for each of four chains
CAREFUL_DRAWS = 2500
REFIT_ESS = 200  # below this a refit is run again for longer, and then left out of the findings
TAIL_DRAWS = 200_000  # the most that one node split may use to place its p
PARETO_K = 0.7
WEIGHTED_ESS = 400  # effective draws that leaving a study out by weights must keep

# Tests. Each level is for a whole family of tests, by Bonferroni's rule.
SIGNIFICANT = 0.05
INCONSISTENCY_CAUTION, INCONSISTENCY_SERIOUS = 0.1, 0.03
PREDICTIVE_P = 0.01
DUPLICATE_CHANCE = 0.02
FUNNEL_STUDIES = 10
DIC_CAUTION, DIC_SERIOUS = 5.0, 10.0

# What counts as a different answer
SHIFT_CAUTION, SHIFT_SERIOUS = 0.5, 1.0  # posterior SDs
CLEAR, UNCLEAR = 0.975, 0.9  # the probability of an effect's direction
P_BEST_CAUTION, P_BEST_SERIOUS = 0.1, 0.2  # changes in the leader's probability of being best
LEAD_LOST = 0.05  # the least fall in a lead that counts as losing it
LEAK = 0.1  # posterior SDs
ALL_DIRECT = 0.9  # the share of direct evidence from which the network should agree with it

# Ranks and contraction
WEAK_LEAD, CREDIBLE_SET, SUCRA_CHANGE = 0.5, 0.9, 0.25
CONTRACTION, SPREAD_CONTRACTION = 0.5, 0.25
PRIOR_CONFLICT = 3.0  # prior SDs between a posterior mean and the prior's

# The refits
CORRECTIONS = (0.0, 0.5, 1.0, 2.0, 3.0)
WEAKLY_INFORMATIVE_SD = 2.5
WIDER, WIDER_SPREAD = 4.0, 2.0  # factors on the scale of a prior for a location, and for an SD

# Replication: the mean absolute error that still counts as agreement, beyond the table's rounding
AGREES_RANKS, AGREES_RATES, AGREES_EFFECTS = 0.015, 0.05, 0.03  # a proportion; of the mean rate; link-scale units
