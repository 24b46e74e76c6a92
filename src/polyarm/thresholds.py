"""Every number that decides whether a finding is made, and how grave it is. `docs/audit.md` gives the reasons."""

Z_95 = 1.959964  # SDs to the end of a central 95% interval

# Monte Carlo error
NOISE = 3.0  # standard errors within which two figures are called equal
REFIT_DRAWS = 1000  # for each of four chains
CAREFUL_DRAWS = 2500
REFIT_ESS = 200  # below this a refit is run again for longer, and then left out of the findings
TAIL_DRAWS = 200_000  # the most that one node split may use to place its p
CAUTION_DRAWS = 40_000  # or to tell only a caution from a note
PARETO_K = 0.7
WEIGHTED_DRAWS = 10_000  # the most that are given weights
WEIGHTED_ESS = 400  # effective draws that any weights must keep
PRIOR_PARETO_K = 0.5  # stricter for other priors, since a wider one may reach where no draw has been
PRIOR_KEPT = 0.5  # and the share of the draws' worth that their weights must keep
AUDIT_SECONDS = 600.0  # after which an audit stops its refits

# Tests. Each level is for a whole family of tests, by Bonferroni's rule.
SIGNIFICANT = 0.05
SHOWN = 0.01  # below this a test shows that a threat is real
INCONSISTENCY_CAUTION, INCONSISTENCY_SERIOUS = 0.1, 0.03
UNBALANCED = 0.1  # for one covariate between designs; its association with the effects bears the family's level
ALL_SPLITS = 16  # tests, up to which every one is refitted
QUIET_SPLIT = 0.75  # standard errors short of a caution, from which a further one is approximated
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

# Claims
CLEAR_LEAD = 2 / 3  # the probability of being best from which that is claimed; it is lost below one half
OVERTAKEN = 0.25  # and materially so below this
CLOSE_CALL_DRAWS = 5000  # a chain, in a refit that settles whether a claim survives without a study
STILL_AHEAD = 0.43  # SDs by which it must stay ahead of each rival in an approximation: a probability of 2/3
SELECTION = (10.0, 100.0)  # how many times likelier a significant result is to be published
USUAL_SD = 0.25  # the scale of the prior for heterogeneity and inconsistency in approximations, for a log ratio
LOG_ODDS_AN_SD = 1.81  # which turns that into SDs of a continuous outcome
FEW_CONTRASTS = 5  # to spare, up to which the prior on tau may set the intervals
FEW_FOR_I_SQUARED = 8  # degrees of freedom up to which it may be withheld
I_SQUARED_FROM_PRIOR = 0.25  # its excess over the studies' own, from which it is
PRIOR_SETS_WIDTH = 1.5  # the ratio of an interval's widths under a doubled and a halved prior on tau

# Contributions and certainty
COHERENT = 0.1  # the p above which CINeMA has no concerns about incoherence
LARGEST_BIAS = 6.907755  # that a threshold can be: a ratio of 1,000, or 3.8 SDs of a continuous outcome
EVERY_PAIR_TREATMENTS = 20  # up to which contributions are given for every pair, and not only for the claims
MOSTLY_HIGH_RISK = 0.5  # the share of an estimate's evidence at high risk of bias above which that is a finding

# Survival curves
FEW_EVENTS = 5  # in an arm, below which its hazards are not tested
LARGE_TREND = 3.0  # the factor by which a ratio surely changes over a study, from which that is serious
FAMILY_DRAWS = 500  # for each of four chains, in the comparison of families
SLIGHT_ELPD = 4.0  # within which two models fit about equally well, whatever its standard error
SLIGHT_ELPD_ERRORS, PLAIN_ELPD_ERRORS = 2.0, 3.0  # within which they do too; and beyond which one is plainly worse
EXTRAPOLATED = 0.1  # the share of a gain beyond follow-up from which that is a caution
LONGER_HORIZON = 2.0  # times the longest follow-up: the horizon that an audit tries if none is beyond follow-up

# A review
UNREPORTED = 0.25  # the share of its studies that may lack an outcome without a caution

# The refits
CORRECTIONS = (0.0, 0.5, 1.0, 2.0, 3.0)
USUAL_CORRECTION = 1.0  # the largest that another analyst would choose
WEAKLY_INFORMATIVE_SD = 2.5
WIDER, WIDER_SPREAD = 4.0, 2.0  # factors on the scale of a prior for a location, and for an SD
ASSUMED_SD = 1.5  # the factor, each way, on an SD that was borrowed or estimated
ASSUMED_MEAN = 0.25  # SDs, each way: about the error of a mean from the quartiles of an exponential outcome
ASSUMED_ICC = 2.0  # the factor, each way, on an intracluster correlation

# Replication: the mean absolute error that still counts as agreement, beyond the table's rounding
AGREES_RANKS, AGREES_RATES, AGREES_EFFECTS = 0.015, 0.05, 0.03  # a proportion; of the mean rate; link-scale units

# Averaging over covariates may move a figure by 0.05 posterior SDs. Its error is itself estimated, so aim below that.
INTEGRATION_ERROR, INTEGRATION_LIMIT = 0.04, 0.05
REFIT_INTEGRATION_ERROR = 0.1  # in an audit's refit, whose Monte Carlo error is about half of that
MOST_REFINEMENTS = 2  # of that averaging, and of the compression of times
OTHER_TIME_UNIT = 6.0  # times as long, in both follow-up and the wait for an event
PLAINLY_OTHER_TIME_UNIT = 20.0
COMPRESSION_ERROR = 0.01  # of the log likelihood, where a few weighted times stand for many

# Population adjustment
THIN_OVERLAP, POOR_OVERLAP = 0.5, 0.1  # shares of the patients that are left in effect by weighting them
ENOUGH_PATIENTS, HARDLY_ANY = 100, 10  # in effect: overlap is not poor from the first, and serious below the second
SOME_OUTSIDE, MANY_OUTSIDE = 0.05, 0.2  # shares of a population beyond the patients' range: thin, and poor
CARRIED = 0.25  # SDs of a modifier, from which a study's patients are unlike the population's
STRONG_INTERACTION = 2.0  # times USUAL_SD, for an SD of a covariate
COVARIATE_CORRELATIONS = (0.0, 0.5)
MANY_INCOMPLETE = 0.05  # the share of an arm that is left out
ATTENUATED = 0.9  # a marginal effect as a share of the conditional one
OVERDISPERSED, MUCH_OVERDISPERSED = 1.2, 2.0  # the variance of counts over a Poisson's
