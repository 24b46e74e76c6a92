import polyarm as pa


def test_averaged_arms_do_not_lead_the_search_for_the_mode_astray(shared):
    """Their log-logistic likelihood is nearly flat in the slopes at zero, where the search begins."""
    files = [shared / f"reference/data/ndmm_{name}.csv" for name in ("ipd", "aggregate", "covariates")]
    regression = "~ age + iss_stage_3 + good_response + male"
    model = pa.Model(effects="common", survival="log_logistic", regression=regression, margins={"age": "gamma"})
    fit = pa.fit(pa.read(files), model, draws=1000)
    assert fit.reliable
    assert fit.design.refinement == 0
