"""Every public function and command, as steps that `benchmarks.scaling` times on inputs of several sizes."""

from collections.abc import Callable
from functools import partial

import pandas as pd

import polyarm as pa
from benchmarks.subjects import Subject
from polyarm import plots
from polyarm.checks.auditee import Auditee
from polyarm.checks.certainty import bias_thresholds, contributions, risk_of_bias, transitivity
from polyarm.checks.check import Check, run_checks
from polyarm.refits.jobs import Audited

Work = Callable[[], object]
Step = Callable[[Subject], Work]  # prepares what the step needs, and returns the part to be timed


def _reading(suffix: str) -> Step:
    def step(subject: Subject) -> Work:
        subject.table.to_excel(subject.folder / "network.xlsx", index=False)
        return partial(pa.read, subject.folder / f"network{suffix}")

    return step


def _method(name: str, *arguments: object, of: str = "fit") -> Step:
    return lambda subject: partial(getattr(subject.fresh(of), name), *arguments)


def _writer(name: str, file: str, of: str = "fit") -> Step:
    return lambda subject: partial(getattr(pa, name), subject.fresh(of), subject.folder / file)


def _figure(name: str, of: str) -> Step:
    def step(subject: Subject) -> Work:
        source = subject.fresh(of)
        return lambda: getattr(plots, name)(source).savefig(subject.folder / "figure.svg")

    return step


def _loading(subject: Subject) -> Work:
    subject.fresh("fit").save(subject.folder / "fit.nc")
    return partial(pa.load, subject.folder / "fit.nc")


def _making(name: str, *needed: str) -> Step:
    """Keeps what it makes, which may be too slow to make twice."""

    def step(subject: Subject) -> Work:
        for other in needed:
            getattr(subject, other)
        vars(subject).pop(name, None)
        return partial(getattr, subject, name)

    return step


def _checking(check: Check) -> Step:
    return lambda subject: partial(run_checks, [check], Auditee(subject.fresh("appraised")))


def _appraisal_figure(name: str, check: Check) -> Step:
    """From the tables of one check, which spares a second audit."""

    def step(subject: Subject) -> Work:
        audit = Audited(fit=subject.appraised, tables=_checking(check)(subject)().tables)
        return lambda: getattr(plots, name)(audit).savefig(subject.folder / "figure.svg")

    return step


def _scenarios(subject: Subject) -> Work:
    fit = next(iter(subject.review.outcomes.values())).fit
    return lambda: plots.scenarios(fit).savefig(subject.folder / "figure.svg")


def _methods(of: str, names: str) -> dict[str, Step]:
    return {f"{of}.{name}": _method(name, of=of) for name in names.split()}


def _figures(of: str, names: str) -> dict[str, Step]:
    return {f"plots.{name}({of})": _figure(name, of) for name in names.split()}


def _studies(subject: Subject) -> Work:
    """Of the first study's comparison."""
    fit, pair = subject.fresh("fit"), subject.table["treatment"][:2]
    return lambda: plots.studies(fit, *pair).savefig(subject.folder / "figure.svg")


def _bubble(subject: Subject) -> Work:
    table = subject.table.assign(year=pd.factorize(subject.table["study"])[0] % 20)
    network = pa.read(table, reference=subject.fresh("fit").network.reference)
    fit = pa.fit(network, pa.Model(regression="~ year"), draws=500)
    return lambda: plots.bubble(fit).savefig(subject.folder / "figure.svg")


def _planning(subject: Subject) -> Work:
    size = len(subject.patients) // 2
    return partial(pa.plan_trial, {"Control": 0.3, "Active": 0.45}, size, better="higher", simulations=200)


_TABLES = (
    "relative_effects contrasts league ranks heterogeneity predictions absolute absolute_effects study_effects "
    "residual_deviance dic loo to_dict"
)
_CURVE_TABLES = (
    "survival hazard_ratios median_survival restricted_mean survival_differences restricted_mean_ranks loo to_dict"
)
_FIGURES = (
    "network relative_effects absolute league ranks cumulative_ranks comparisons prior_posterior priors traces deviance"
)

FUNCTIONS: dict[str, dict[str, Step]] = {
    "fitting": {
        "pa.read(CSV)": _reading(".csv"),
        "pa.read(workbook)": _reading(".xlsx"),
        "pa.fit": lambda subject: partial(pa.fit, subject.network),
        "pa.sweep(three priors)": lambda subject: partial(
            pa.sweep, subject.fresh("fit"), {"prior_tau": ["half_normal(0.5)", "half_normal(2)", "uniform(0, 5)"]}
        ),
        "pa.compare": lambda subject: partial(
            pa.compare, random=subject.fresh("fit"), common=pa.fit(subject.network, pa.Model(effects="common"))
        ),
    },
    "tables": {
        "fit.findings": lambda subject: partial(getattr, subject.fresh("fit"), "findings"),
        "fit.contrast": lambda subject: partial(subject.fresh("fit").contrast, *subject.network.treatments[:2]),
        "fit.probability_above": _method("probability_above", 0.1),
        **_methods("fit", _TABLES),
        "print(fit)": lambda subject: partial(str, subject.fresh("fit")),
    },
    "files": {
        "fit.save": lambda subject: partial(subject.fresh("fit").save, subject.folder / "fit.nc"),
        "pa.load": _loading,
        "pa.export(workbook)": _writer("export", "tables.xlsx"),
        "pa.export(CSV)": _writer("export", "tables"),
        "pa.joint_draws": lambda subject: partial(pa.joint_draws, subject.fresh("fit")),
        "pa.export_draws": _writer("export_draws", "draws.csv"),
        "pa.export_jags": _writer("export_jags", "jags"),
    },
    "figures": {**_figures("fit", _FIGURES), "plots.studies": _studies, "plots.bubble": _bubble},
    "audit": {
        "pa.audit": _making("audit", "fit"),
        "pa.report(audit, HTML)": _writer("report", "report.html", of="audit"),
        "pa.report(audit, Word)": _writer("report", "report.docx", of="audit"),
        "pa.export(audit)": _writer("export", "audit.xlsx", of="audit"),
        **_figures("audit", "sensitivity node_splits influence funnel dev_dev"),
    },
    "appraisal": {
        "the check of contributions": _checking(contributions.CHECK),
        "the check of thresholds": _checking(bias_thresholds.CHECK),
        "the check of risk of bias": _checking(risk_of_bias.CHECK),
        "the check of transitivity": _checking(transitivity.CHECK),
        "plots.risk_of_bias": _appraisal_figure("risk_of_bias", risk_of_bias.CHECK),
        "plots.transitivity": _appraisal_figure("transitivity", transitivity.CHECK),
    },
    "trial": {
        "pa.fit_trial": _making("trial"),
        **_methods("trial", "absolute maximum_likelihood to_dict"),
        "pa.plan_trial(200 simulations)": _planning,
        **_figures("trial", "arms contrasts leak"),
    },
    "patients": {
        "pa.analyse(adjusted)": _making("adjusted"),
        **_methods("adjusted", "marginal_effects absolute study_effects dic loo to_dict"),
        "pa.export_draws(adjusted)": _writer("export_draws", "draws.csv", of="adjusted"),
        **_figures("adjusted", "marginal_effects covariates bubble"),
        "pa.audit(adjusted)": _making("adjusted_audit", "adjusted"),
        "pa.report(adjusted_audit)": _writer("report", "report.html", of="adjusted_audit"),
    },
    "survival": {
        "pa.reconstruct": _making("reconstruction"),
        **_figures("reconstruction", "reconstruction"),
        "pa.analyse(survival)": _making("survival"),
        **_methods("survival", _CURVE_TABLES),
        "pa.export_draws(survival)": _writer("export_draws", "draws.csv", of="survival"),
        **_figures("survival", "survival hazard_ratios kaplan_meier log_cumulative_hazards"),
    },
    "survival_audit": {
        "pa.audit(survival)": _making("survival_audit", "survival"),
        **_figures("survival_audit", "extrapolation"),
        "pa.report(survival_audit)": _writer("report", "report.html", of="survival_audit"),
    },
    "review": {
        "pa.review": _making("review"),
        "print(review)": lambda subject: partial(str, subject.review),
        "pa.export(review)": _writer("export", "review.xlsx", of="review"),
        "pa.export_draws(review)": _writer("export_draws", "draws.csv", of="review"),
        "pa.report(review, HTML)": _writer("report", "report.html", of="review"),
        "pa.report(review, Word)": _writer("report", "report.docx", of="review"),
        "plots.scenarios": _scenarios,
    },
}
# The inputs that each group is timed on. A large audit of survival takes minutes: `benchmarks.patients` has one.
INPUTS = {
    **dict.fromkeys(FUNCTIONS, ("small", "large")),
    **dict.fromkeys(("fitting", "tables", "files", "figures", "appraisal"), ("small", "large", "wide")),
    "survival_audit": ("small",),
}
COMMANDS = (
    "example",
    "check network.csv",
    "fit network.csv --better higher",
    "export network.csv --tables tables.xlsx",
    "sweep network.csv --vary effects=common,random",
    "audit network.csv --better higher",
    "report network.csv --better higher -o report.html",
    "reconstruct curves.csv --at-risk at_risk.csv -o rebuilt.csv",
    "trial trial.csv --formula 'outcome ~ arm + age'",
    "plan --arms Control=0.3,Active=0.45 --n 150 --better higher --simulations 200",
)
