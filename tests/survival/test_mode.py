import numpy as np

import polyarm as pa
from benchmarks.patients import simulated
from benchmarks.patients.cases import WEIBULL
from polyarm.engine.coordinates.approximation import choose_coordinates
from polyarm.model.design import build_design


def test_averaged_arms_do_not_lead_the_search_for_the_mode_astray(shared):
    """Their log-logistic likelihood is nearly flat in the slopes at zero, where the search begins."""
    files = [shared / f"reference/data/ndmm_{name}.csv" for name in ("ipd", "aggregate", "covariates")]
    regression = "~ age + iss_stage_3 + good_response + male"
    model = pa.Model(effects="common", survival="log_logistic", regression=regression, margins={"age": "gamma"})
    fit = pa.fit(pa.read(files), model, draws=1000)
    assert fit.reliable
    assert fit.design.refinement == 0


def test_a_spline_finds_its_mode_among_very_many_patients():
    """A falling Weibull hazard pulls hard on the first weight, in whose log the likelihood is then not concave."""
    sizes = np.rint(100_000 * np.array(WEIBULL.sizes) / sum(WEIBULL.sizes)).astype(int)
    network = pa.read(list(simulated.survival(WEIBULL._replace(sizes=sizes)).given().values()), reference="T000")
    design = build_design(network, pa.Model(regression="~ age + duration + treated"))
    assert np.abs(choose_coordinates(design.problem).coefficients.centre).max() < 10
