"""A refit that will not converge costs a bounded amount of work, and the audit says that it was given up."""

from pathlib import Path

import pytest
from helpers import findings_of

import polyarm as pa
from polyarm import thresholds
from polyarm.checks.auditee import Auditee
from polyarm.checks.refitting import prior
from polyarm.engine.sampler.chains import Sampler
from polyarm.model.options import Sampling
from polyarm.refits import jobs as refits
from tests.helpers import binary

SLOW = Path(__file__).parents[1] / "faults" / "models" / "slow_audit.csv"


@pytest.fixture
def samplers(monkeypatch):
    made, start = [], Sampler.__init__

    def recorded(self, *arguments):
        start(self, *arguments)
        made.append(self)

    monkeypatch.setattr(Sampler, "__init__", recorded)
    return made


def test_a_refit_with_modes_that_chains_cannot_cross_takes_bounded_work(samplers):
    network = pa.read(SLOW, better="higher")
    model = pa.Model(student_df=2.5, priors=pa.Priors(tau="uniform(0.1, 0.5)"), consistency="unrelated")
    with pytest.raises(refits.UnreliableError, match="given up at R-hat"):
        refits.refit(network, model, Sampling(draws=1000, ess=400))
    assert sum(sampler.gradients for sampler in samplers) < 2 * 500 * 4000


def test_a_refit_that_is_given_up_is_a_finding_and_the_audit_is_called_incomplete(monkeypatch, samplers):
    fit = pa.fit(binary(("1", "Control", 5, 50), ("1", "A", 9, 50), ("2", "Control", 8, 50), ("2", "A", 13, 50)))
    monkeypatch.setattr(refits, "_GRADIENTS_A_DRAW", 1)
    monkeypatch.setattr(refits, "_is_reliable", lambda _: False)
    monkeypatch.setattr(thresholds, "PRIOR_KEPT", 2.0)  # so that no weights stand in for a refit
    samplers.clear()
    audit = pa.audit(fit, skip=["correction", "contraction", "heterogeneity", "fit", "inconsistency", "influence"])
    assert len(samplers) == len(prior.variants(Auditee(fit))) + 1  # and common effects, as the studies are few
    assert "given up at R-hat" in findings_of(audit, "sampling.refits_failed")[0].message
    assert "The audit is incomplete" in audit.verdict


@pytest.mark.parametrize(
    ("studies", "link", "tried"), [(4, "cloglog", True), (5, "logit", False), (2, "probit", False)]
)
def test_lilienthals_prior_is_tried_with_few_studies_on_its_own_scales(studies, link, tried):
    rows = [(str(k), arm, 10 + k, 50) for k in range(studies) for arm in ("Control", "A")]
    fit = pa.fit(binary(*rows), pa.Model(link=link), draws=200)
    assert ("tau lilienthal" in prior.variants(Auditee(fit))) == tried
