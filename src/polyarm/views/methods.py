"""The sentences of a paper's methods that networks and single trials share."""

from collections.abc import Sequence

from polyarm.findings import counted
from polyarm.model.choices import PriorUse
from polyarm.results.sampled import Sampled
from polyarm.results.wording import in_words, prior_words
from polyarm.version import __version__

SUMMARY = "given as posterior medians with central 95% credible intervals"


def priors_sentence(uses: Sequence[PriorUse]) -> str:
    each = (
        f"{prior_words(use.prior)} on the {in_words(use.sits_on)}{' [default]' if use.default else ''}" for use in uses
    )
    return f"The priors, whose spreads are standard deviations or scales, were: {'; '.join(each)}."


def sampling_sentences(fit: Sampled) -> str:
    run = fit.run
    told = (
        f"We sampled the posterior by Hamiltonian Monte Carlo in polyarm {__version__}: "
        f"{counted(run.chains, 'chain')} of {run.draws:,} draws after {run.warm_up:,} of warm-up, with target "
        f"acceptance {run.target_accept:g} and seed {fit.sampling.seed}. "
        f"Over the effects and other reported parameters the largest rank-normalised R-hat was {run.rhat:.3f} and the "
        f"smallest bulk or tail effective sample size {run.ess:,.0f}, with "
        f"{counted(run.divergences, 'divergent transition') if run.divergences else 'no divergent transitions'}."
    )
    return told if fit.reliable else f"{told} Sampling was not reliable, and the results should not be used."
