"""polyarm beside the published myeloma analysis, and beside independent refits of it and of the LKJ model."""

from dataclasses import replace

import numpy as np
import pandas as pd

import polyarm as pa
from polyarm.analysis import read_analysis
from polyarm.examples import FOLDER
from polyarm.reading.networks import read_with
from validation.cases import REFERENCE


def fit_myeloma(prior_sd: float = 31.62, correction: float = 1, draws: int = 25_000) -> pa.Fit:
    analysis, prior = read_analysis(FOLDER / "myeloma.toml"), pa.Normal(0, prior_sd)
    priors = replace(analysis.model.priors, effects=prior, baseline=prior)
    model = replace(analysis.model, priors=priors, zero_correction=correction)
    return pa.fit(read_with(analysis.data, analysis.read), model, draws=draws)


def rates_and_ranks(fit: pa.Fit) -> pd.DataFrame:
    ranks = fit.ranks().set_index(["outcome", "treatment"])[["p_best", "sucra", "sucra_mcse"]]
    return fit.absolute().set_index(["outcome", "treatment"]).join(ranks)


def myeloma_beside_paper(fit: pa.Fit) -> pd.DataFrame:
    """Complete response, in percent."""
    ours = 100 * rates_and_ranks(fit).loc["complete"][["mean", "lower", "upper", "sucra", "p_best"]]
    return pd.read_csv(FOLDER / "myeloma_published.csv", index_col="treatment").join(ours)


def myeloma_refits() -> dict[tuple[float, float], pd.DataFrame]:
    table = pd.read_csv(REFERENCE / "data" / "myeloma_refits.csv", index_col=["outcome", "treatment"])
    return {setting: rows for setting, rows in table.groupby(["prior_sd", "correction"])}  # type: ignore[misc]  # noqa: C416


def multiarm_beside_refit(data: str, eta: float, draws: int = 5000) -> pd.DataFrame:
    """`z` is the difference of the means in combined Monte Carlo errors; `sd_ratio` is our SD over the refit's."""
    unit = 4 if data == "multiarm_continuous" else 1
    priors = pa.Priors(
        effects=pa.Normal(0, 5 * unit),
        baseline=pa.Normal(0, 10 * unit),
        tau=pa.HalfNormal(unit),
        correlation=pa.LKJ(eta),
        effects_on="reference",
        baseline_on="reference",
    )
    network = pa.read(REFERENCE / "data" / f"{data}.csv", reference="Control")
    fit = pa.fit(network, pa.Model(heterogeneity="lkj", priors=priors), draws=draws)
    refit = pd.read_csv(REFERENCE / "data" / "multiarm_refits.csv").query("data == @data and eta == @eta")
    spreads = fit.heterogeneity().set_index("parameter")
    rows = [
        fit.contrast(*of.split(" vs ")).iloc[0] if quantity == "effect" else spreads.loc[f"{quantity}[{of}]"]
        for quantity, of in zip(refit["quantity"], refit["of"], strict=True)
    ]
    columns = ["mean", "sd", "lower", "median", "upper", "mcse", "ess_tail"]
    table = refit.join(pd.DataFrame(rows, index=refit.index)[columns].astype(float).add_prefix("our_"))
    errors = np.hypot(table["mcse"], table["our_mcse"])
    return table.assign(z=(table["our_mean"] - table["mean"]) / errors, sd_ratio=table["our_sd"] / table["sd"])
