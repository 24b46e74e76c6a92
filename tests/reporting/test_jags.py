"""The exported program has polyarm's posterior. The priors here are narrow, so that a misplaced one would show."""

import shutil
import subprocess
from dataclasses import replace
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest

import polyarm as pa
from polyarm.analysis import read_analysis
from polyarm.engine.diagnostics.summaries import mcse
from polyarm.jags.program import CHAINS, DRAWS, WARM_UP, jags_files
from polyarm.reading.networks import read_with
from polyarm.results.named_draws import named_draws

needs_jags = pytest.mark.skipif(not shutil.which("jags"), reason="JAGS is not installed")

ERRORS_ALLOWED = 4
ARMS = pd.DataFrame(
    [
        ("s1", "A", 3, 6, 20, 1.0, -1.0),
        ("s1", "B", 8, 5, 22, 1.0, -1.0),
        ("s2", "B", 5, 4, 15, 2.0, 0.5),
        ("s2", "A", 0, 7, 14, 2.0, 0.0),
        ("s2", "B+C", 9, 3, 16, 2.0, 0.5),
        ("s3", "C", 4, 9, 25, 0.5, 1.0),
        ("s3", "B+C", 15, 5, 24, 0.5, 1.0),
        ("s4", "C", 7, 2, 12, 3.0, 2.0),
        ("s4", "A", 2, 4, 13, 3.0, 2.0),
    ],
    columns=["study", "treatment", "good", "fair", "n", "years", "dose"],
).assign(poor=lambda arms: arms.n - arms.good - arms.fair, kind=lambda arms: arms.treatment.str[-1].replace("B", "A"))
NARROW = pa.Priors(effects="normal(0, 0.7)", baseline="normal(0, 0.5)", tau="half_normal(0.7)")
SLOPE = {"coefficients": "normal(0.5, 0.5)", "baseline_sd": "half_normal(1)"}


def binomial(**options):
    return pa.read(
        ARMS.drop(columns=["fair", "poor"]), events="good", ignore=["years", "dose"], reference="A", **options
    )


def multinomial(**options):
    return pa.read(ARMS, categories=["good", "fair", "poor"], ignore=["years", "dose"], reference="C", **options)


def timed():
    return pa.read(ARMS[["study", "treatment", "good", "n", "years"]], events="good", time="years", reference="B")


def model(priors=(), **options):
    return pa.Model(priors=replace(NARROW, **dict(priors)), **options)


VARIANTS = {
    "a baseline risk that is a beta": (
        timed,
        model(absolute_baseline="beta(6, 14)", follow_up=2, absolute_treatment="A"),
    ),
    "defaults' placements": (binomial, model()),
    "probit, on the first arm": (
        binomial,
        model(
            {
                "effects": "student_t(3, 0.5, 0.4)",
                "effects_on": "reference",
                "baseline_on": "first",
                "tau": "uniform(0, 2)",
            },
            link="probit",
            absolute_from="link_mean",
        ),
    ),
    "cloglog, on the reference": (timed, model({"baseline_on": "reference", "tau": "gamma(2, 4)"}, follow_up=2)),
    "log link": (binomial, model({"baseline": "uniform(0, 1)", "baseline_scale": "natural"}, link="log")),
    "half a patient added": (binomial, model({"tau": "log_student_t(5, -1, 0.5)"}, zero_correction=0.5)),
    "lkj": (binomial, model({"correlation": "lkj(0.8)", "baseline_on": "reference"}, heterogeneity="lkj")),
    "Student t by class": (
        lambda: binomial(treatment_class="kind"),
        model(
            {"class_sd": "log_normal(-1, 0.3)"}, heterogeneity="by_class", student_df=3, class_effects="exchangeable"
        ),
    ),
    "exchangeable slopes": (
        binomial,
        model(
            {"coefficients": "normal(0.3, 0.5)", "interaction_sd": "truncated_normal(0.5, 0.1)"},
            regression="~ dose",
            interactions="exchangeable",
            at={"dose": 2},
        ),
    ),
    "probit, pooled": (binomial, model(link="probit")),
    "cloglog, pooled": (timed, model()),
    "log link, pooled": (binomial, model({"baseline": "normal(-1.5, 0.5)"}, link="log")),
    "on the mean": (binomial, model({"baseline_on": "mean"})),
    "multinomial by class": (multinomial, model(heterogeneity="by_class")),
    "independent baselines": (binomial, model(SLOPE, regression="~ baseline_risk", baselines="independent")),
    "baseline risk under lkj": (binomial, model(SLOPE, regression="~ baseline_risk", heterogeneity="lkj")),
    "baseline risk": (binomial, model(SLOPE, regression="~ baseline_risk")),
    "components": (lambda: binomial(components="+"), model(inactive="A", effects="common", absolute_rate=0.2)),
    "split": (binomial, model(split=("C", "A"), effects="common")),
    "unrelated": (binomial, model(consistency="unrelated", effects="common")),
    "multinomial defaults' placements": (multinomial, model(zero_correction=0.5)),
    "multinomial on the reference": (
        multinomial,
        model(
            {"effects": "cauchy(0.2, 0.3)", "effects_on": "reference", "baseline_on": "reference"},
            absolute_rate=(0.2, 0.3, 0.5),
        ),
    ),
    "multinomial slopes": (
        multinomial,
        model({"coefficients": "normal(0, 0.3)"}, regression="~ dose", effects="common"),
    ),
    "multinomial slopes off centre": (
        multinomial,
        model({"coefficients": "normal(0.3, 0.3)", "effects_on": "reference"}, regression="~ dose", effects="common"),
    ),
}


def run_jags(fit, folder, draws):
    """Each node's draws as (chain, draw), from the exported script with only its lengths changed."""
    pa.export_jags(fit, folder)
    script = folder / "run.jags"
    text = script.read_text().replace(f"update {WARM_UP}\n", "update 600\n")
    script.write_text(text.replace(f"update {DRAWS}\n", f"update {draws}\n"))
    done = subprocess.run(["jags", script.name], cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "Unused" not in done.stderr
    index = pd.read_csv(folder / "CODAindex.txt", sep=" ", names=["node", "first", "last"])
    chains = [pd.read_csv(folder / f"CODAchain{k + 1}.txt", sep=r"\s+", header=None)[1] for k in range(CHAINS)]
    return {row.node: np.array(chains)[:, row.first - 1 : row.last] for row in index.itertuples()}


def errors(fit, folder, draws):
    """How many Monte Carlo errors apart the samplers are, on the mean and the mean absolute deviation of each node."""
    found, expected = run_jags(fit, folder, draws), pd.read_csv(folder / "expected.csv")
    quantities = named_draws(fit)
    if not expected["node"].str.startswith("absolute").any():
        quantities.pop("absolute", None)
    ours = [column for quantity in quantities.values() for _, column, _ in quantity.columns()]
    result = {}
    for row, own in zip(expected.itertuples(), ours, strict=True):
        assert row.mean == pytest.approx(own.mean())
        if row.sd < 1e-12:  # a rate that was given
            assert found[row.node] == pytest.approx(row.mean, rel=1e-5)
            continue
        pair = own, found[row.node]
        for what, (one, other) in {"mean": pair, "spread": [np.abs(x - row.mean) for x in pair]}.items():
            result[row.node, what] = (one.mean() - other.mean()) / np.hypot(mcse(one), mcse(other))
    return pd.Series(result, dtype=float)


@needs_jags
@pytest.mark.parametrize(("name", "draws", "nodes"), [("myeloma", 5000, 62), ("smoking", 3000, 8)])
def test_the_examples_agree(name, draws, nodes, tmp_path):
    analysis = read_analysis(files("polyarm.examples") / f"{name}.toml")
    found = errors(pa.fit(read_with(analysis.data, analysis.read), analysis.model), tmp_path, draws)
    assert len(found) == 2 * nodes
    assert found.abs().max() < ERRORS_ALLOWED, found


@needs_jags
@pytest.mark.parametrize("name", VARIANTS)
def test_every_kind_of_model_agrees(name, tmp_path):
    network, variant = VARIANTS[name]
    found = errors(pa.fit(network(), variant), tmp_path, 1500)
    assert found.abs().max() < ERRORS_ALLOWED, found


@needs_jags
def test_the_comparison_notices_a_misplaced_prior(tmp_path):
    right, wrong = pa.fit(binomial(), model()), pa.fit(binomial(), model({"baseline_on": "first"}))
    assert errors(replace(right, values=wrong.values), tmp_path, 1500).abs().max() > ERRORS_ALLOWED


@needs_jags
def test_a_label_cannot_become_code(tmp_path):
    label = "B */ } é\u2028x ~ dnorm(0, 1)"
    network = binomial()
    network = replace(network, treatments=("A", f"{label}\n}}", *network.treatments[2:]))
    assert "effect[2]" in run_jags(pa.fit(network, model(), draws=50), tmp_path, 10)


@pytest.mark.parametrize(
    ("network", "variant", "message"),
    [
        (lambda: multinomial(likelihood="ordered"), model(), "has ordered data"),
        (binomial, model({"effects": "flat", "effects_on": "reference"}, effects="common"), "no flat prior"),
        (lambda: pa.read(pd.DataFrame({"study": ["a", "b"], "yi": [0.1, 0.4], "sei": 0.2})), model(), "has contrasts"),
    ],
)
def test_what_cannot_be_written_exactly_is_refused(network, variant, message, tmp_path):
    fit = pa.fit(network(), variant, draws=50)
    with pytest.raises(pa.ModelError, match=message):
        pa.export_jags(fit, tmp_path / "program")
    assert not list(tmp_path.iterdir())


def test_the_program_states_its_priors_and_correction():
    program = jags_files(pa.fit(binomial(), model(zero_correction=1), draws=50))
    assert "# Prior: normal(0, 0.7) on the log odds ratio of every pair of treatments." in program["model.bug"]
    assert '"r" <- c(3, 8, 6, 1, 10, 4, 15, 7, 2)' in program["data.R"]


def test_a_link_that_the_writer_lacks_is_refused_by_name(monkeypatch, tmp_path):
    monkeypatch.setattr("polyarm.jags.model._LINKS", {"binomial": ("probit",)})
    with pytest.raises(pa.ModelError, match="no logit link for binomial data"):
        pa.export_jags(pa.fit(binomial(), model(), draws=50), tmp_path / "program")
