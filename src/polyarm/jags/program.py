"""`export_jags`: a fit's model and data as a JAGS program, with polyarm's own figures to set beside its results."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from polyarm.analysis import origins_of
from polyarm.engine.diagnostics.summaries import summarise
from polyarm.files import PathLike, Paths, each_path
from polyarm.folders import write_folder
from polyarm.jags.language import INVERSES, comment, dump, indented, literal, loop, weighted_sum
from polyarm.jags.model import Program
from polyarm.model.priors.distributions import Beta
from polyarm.rendering.spreadsheets import as_csv
from polyarm.results import description
from polyarm.results.absolute.averaging import bootstrap_shapes
from polyarm.results.absolute.baseline import Population
from polyarm.results.fitted import Fitted
from polyarm.results.named_draws import named_draws, spread_variables
from polyarm.version import __version__

CHAINS, WARM_UP, DRAWS = 4, 5_000, 25_000
FILES = ("model.bug", "data.R", *(f"inits{k + 1}.R" for k in range(CHAINS)), "run.jags", "expected.csv", "arms.csv")

_JITTER = 0.3  # of the chains' starting values


def _has_baseline(fit: Fitted) -> bool:
    """Whether a baseline follows from this model alone or is a given risk, and rests on no further model."""
    regression, population = fit.design.regression, fit.posterior.nearest_population
    if not population or (regression and regression.on_baseline_risk):
        return False
    if fit.model.absolute_baseline:
        return isinstance(fit.model.absolute_baseline, Beta)
    return bool(fit.model.absolute_rate) or fit.model.absolute_from in ("studies", "rate_mean", "link_mean")


def _has_risks(fit: Fitted) -> bool:
    """Baselines that are moved along a covariate rest on a further regression."""
    population = fit.posterior.population
    if population is None or (population.distances is not None and population.distances.size):
        return False
    return _has_baseline(fit)


def _follow_up(population: Population, sign: str) -> str:
    return f" {sign} log({literal(population.follow_up)})" if population.follow_up else ""


def _baseline(fit: Fitted, program: Program) -> list[str]:
    population, c, link = fit.posterior.nearest_population, program.c, program.link
    assert population is not None
    if isinstance(risk := fit.model.absolute_baseline, Beta):
        return [
            f"baseline.risk ~ dbeta({literal(risk.events)}, {literal(risk.others)})",
            f"baseline <- {link}(baseline.risk){_follow_up(population, '-')}",
        ]
    if fit.model.absolute_rate:
        given = fit.posterior.absolute_predictors[0, 0, population.treatment]
        program.data["baseline"] = np.r_[0.0, given] if program.multinomial else given[0]
        return []
    program.data["baseline.arms"] = population.arms + 1
    node = "baseline[c]" if program.multinomial else "baseline"
    if fit.model.absolute_from == "link_mean":
        return program.each_category(f"{node} <- mean(eta[baseline.arms{c}])")
    program.data["weights"] = population.weights
    if program.multinomial:
        ratio = "inprod(weights, p[baseline.arms, c]) / inprod(weights, p[baseline.arms, 1])"
        return program.each_category(f"{node} <- log({ratio})")
    fitted = f"fitted[k] <- {INVERSES[link]}(eta[baseline.arms[k]]{_follow_up(population, '+')})"
    mean = f"{node} <- {link}(inprod(weights, fitted)){_follow_up(population, '-')}"
    return [*loop("k", "1:length(weights)", fitted), mean]


def _averaged(population: Population, program: Program) -> list[str]:
    """Each effect on each arm's own baseline, under the weights of a Bayesian bootstrap over studies."""
    network, home = population.design.network, population.treatment + 1
    shapes, place, parts = bootstrap_shapes(population.weights, network.study[population.arms])
    program.data["baseline.arms"] = population.arms + 1
    program.data["study.shape"] = shapes
    program.data["arm.study"] = place + 1
    program.data["arm.part"] = parts
    arms = f"1:{len(place)}"
    lines = [
        *loop("s", f"1:{len(shapes)}", "study.weight[s] ~ dgamma(study.shape[s], 1)"),
        *loop("a", arms, "arm.weight[a] <- arm.part[a] * study.weight[arm.study[a]] / sum(study.weight)"),
    ]
    if program.multinomial:
        odds = f"odds.in[t, a, c] <- exp(eta[baseline.arms[a], c] + against[t, c] - against[{home}, c])"
        risk = loop("k", "1:(categories - 1)", "risk.in[t, a, k] <- sum(odds.in[t, a, 1:k]) / sum(odds.in[t, a, ])")
        own = ["odds.in[t, a, 1] <- 1", *program.each_category(odds), *risk]
        mean = loop("k", "1:(categories - 1)", "absolute[t, k] <- inprod(arm.weight, risk.in[t, , k])")
    else:
        predictor = f"eta[baseline.arms[a]] + against[t] - against[{home}]{_follow_up(population, '+')}"
        own = [f"risk.in[t, a] <- {INVERSES[program.link]}({predictor})"]
        mean = ["absolute[t] <- inprod(arm.weight, risk.in[t, ])"]
    return lines + loop("t", f"1:{len(network.treatments)}", *loop("a", arms, *own), *mean)


def _absolute(fit: Fitted, program: Program) -> list[str]:
    population = fit.posterior.population
    assert population is not None
    lines = [comment(f"Absolute risks. Baseline: {population}")]
    treatments = f"1:{len(fit.network.treatments)}"
    if population.is_averaged:
        return lines + _averaged(population, program)
    if program.multinomial:
        return lines + loop("t", treatments, *loop("k", "1:(categories - 1)", "absolute[t, k] <- ilogit(score[t, k])"))
    predictor = f"baseline + against[t] - against[{population.treatment + 1}]{_follow_up(population, '+')}"
    risk = f"absolute[t] <- {INVERSES[program.link]}({predictor})"
    return lines + _baseline(fit, program) + loop("t", treatments, risk)


def _cumulative_effects(fit: Fitted, program: Program) -> list[str]:
    population, reference = fit.posterior.nearest_population, fit.network.reference_index + 1
    assert population is not None
    home, count = population.treatment + 1, len(fit.network.treatments)
    lines = [comment(f"Cumulative outcomes, at {description.describe_effect_baseline(fit)}"), *_baseline(fit, program)]
    cumulative = [
        "score[t, k] <- log(sum(odds.of[t, 1:k])) - log(sum(odds.of[t, (k + 1):categories]))",
        f"effect[t, k] <- score[t, k] - score[{reference}, k]  # the log odds ratio of the first k categories",
    ]
    return lines + loop(
        "t",
        f"1:{count}",
        "odds.of[t, 1] <- 1",
        *program.each_category(f"odds.of[t, c] <- exp(baseline[c] + against[t, c] - against[{home}, c])"),
        *loop("k", "1:(categories - 1)", *cumulative),
    )


def _combinations(program: Program, node: str, rows: dict[str, Any]) -> list[str]:
    """Multinomial results are indexed from the second category, since JAGS cannot monitor a node with gaps."""
    column = ", c - 1" if program.multinomial else ""
    beta = f"beta[{{}}{program.c}]"
    lines = [
        f"{node}[{k + 1}{column}] <- {weighted_sum(rows[name], beta)}  {comment(name)}" for k, name in enumerate(rows)
    ]
    return program.each_category(*lines) if rows else []


def _results(fit: Fitted, program: Program) -> list[str]:
    terms, regression, c = fit.design.terms, fit.design.regression, program.c
    lines = [comment("Results"), *_combinations(program, "coefficient", terms.reported)]
    if not fit.is_consistent:
        comparisons = {" vs ".join(pair): row for pair, row in terms.comparisons.items()}
        return lines + _combinations(program, "effect", comparisons)
    distances = regression.distance(dict(fit.model.at)) if regression else ()
    slopes = "".join(f" + ({literal(x)}) * slope[t, {k + 1}{c}]" for k, x in enumerate(distances) if x)
    against = program.each_category(f"against[t{c}] <- d[t{c}] - d[{fit.network.reference_index + 1}{c}]{slopes}")
    if not program.multinomial:
        against.append("effect[t] <- against[t]")
    lines += loop("t", f"1:{len(fit.network.treatments)}", *against)
    if program.multinomial and _has_baseline(fit):
        lines += _cumulative_effects(fit, program)
    return lines + (_absolute(fit, program) if _has_risks(fit) else [])


def _nodes(fit: Fitted, name: str, shape: tuple[int, ...]) -> Iterator[str]:
    """The node that holds each number of one of the `named_draws`."""
    if spreads := spread_variables(fit.design).get(name):
        for spread in spreads:
            node = spread.kind if spread.kind in ("tau", "correlation") else "sd"
            yield f"{node}[{','.join(str(k + 1) for k in spread.place)}]"
        return
    skipped = fit.network.reference_index if name == "effect" and fit.is_consistent else shape[0]
    for row, *rest in np.ndindex(shape):
        yield f"{name}[{','.join(str(k + 1) for k in (row + (row >= skipped), *rest))}]"


def _expected(fit: Fitted) -> pd.DataFrame:
    """polyarm's figures for each node that the script monitors, named as in JAGS's output."""
    tables = []
    for name, quantity in named_draws(fit).items():
        if name == "absolute" and not _has_risks(fit):
            continue
        labels, _, bounded = zip(*quantity.columns(), strict=True)
        about = {"node": list(_nodes(fit, name, quantity.draws.shape[2:])), "label": list(map(", ".join, labels))}
        numbers = summarise(quantity.draws)._asdict()
        tables.append(pd.DataFrame({**about, **numbers, "bounded": bounded, "meaning": quantity.meaning}))
    table = pd.concat(tables, ignore_index=True)
    variables = table["node"].str.partition("[")[0]
    whole = ["tau", "sd", "coefficient", *["effect"] * (not fit.is_consistent)]
    alone = variables.isin(whole) & ~variables.duplicated(keep=False)  # JAGS drops the index of a single number
    return table.assign(node=table["node"].mask(alone, variables))


def _header(fit: Fitted) -> list[str]:
    network, correction = fit.network, fit.model.zero_correction
    lines = [
        f"Written by polyarm {__version__}" + (f" from {network.source}." if network.source else "."),
        description.describe_data(fit),
        description.describe_model(fit),
        *(f"Prior: {use.prior.text()} on the {use.sits_on}." for use in fit.design.priors),
    ]
    if correction:
        lines.append(f"The counts in data.R have {correction:g} added to each cell of every study with a zero cell.")
    if network.categories:
        lines.append(f"Categories: {', '.join(network.categories)}. Predictors are log odds against the first.")
    lines.append("Run `jags run.jags` in this folder. expected.csv has polyarm's figures, and arms.csv names each arm.")
    return list(map(comment, lines))


def _starting_values(program: Program, seed: int, chain: int) -> dict[str, Any]:
    """Each chain has its own seed and, where no bound could be crossed, its own place."""
    random = np.random.default_rng([seed, chain])
    start = {  # a node ends at its last sampled entry
        name: values[: np.nonzero(~np.isnan(values))[0].max() + 1] for name, values in program.start.items()
    }
    movable = {"z", "mu.step", *["mu"] * (not program.design.baselines.priors[0].bounded)}
    for name in sorted(movable & start.keys()) if program.link != "log" else ():
        start[name] = start[name] + random.uniform(-_JITTER, _JITTER, start[name].shape)
    return start | {".RNG.name": "base::Mersenne-Twister", ".RNG.seed": random.integers(1, 2**31 - 1)}


def _script(variables: Sequence[str]) -> str:
    lines = [
        'model in "model.bug"',
        'data in "data.R"',
        f"compile, nchains({CHAINS})",
        *(f'parameters in "inits{k}.R", chain({k})' for k in range(1, CHAINS + 1)),
        "initialize",
        f"update {WARM_UP}",
        *(f"monitor {variable}" for variable in variables),
        f"update {DRAWS}",
        "coda *",
        "exit",
    ]
    return "\n".join(lines) + "\n"


def jags_files(fit: Fitted) -> dict[str, pd.DataFrame | str]:
    """Each file's content, by its name."""
    program = Program(fit)
    body = [line for part in (*program.parts(), _results(fit, program)) for line in ("", *part)][1:]
    expected = _expected(fit)
    arms = replace(fit.design.network, conversions=None).to_frame()  # the numbers that the program holds
    arms.insert(0, "a", np.arange(len(arms)) + 1, allow_duplicates=True)
    return {
        "model.bug": "\n".join([*_header(fit), "", "model {", *indented(body), "}", ""]),
        "data.R": dump(program.data),
        **{f"inits{k}.R": dump(_starting_values(program, fit.sampling.seed, k)) for k in range(1, CHAINS + 1)},
        "run.jags": _script(list(dict.fromkeys(node.partition("[")[0] for node in expected["node"]))),
        "expected.csv": expected,
        "arms.csv": arms,
    }


def export_jags(fit: Fitted, folder: PathLike, *, inputs: Paths = ()) -> None:
    """Write a binomial or multinomial `Fit` as a model, data and a script, which `jags run.jags` runs.

    The program has the very posterior that was fitted. A model that JAGS cannot state raises `ModelError`.

    Parameters
    ----------
    folder
        Where to write. Only files that polyarm wrote there are replaced, and never the analysis's own data.
    inputs
        Further files that must not be replaced.
    """
    if not isinstance(fit, Fitted):
        raise TypeError(f"export_jags takes a Fit, not a {type(fit).__name__}.")
    files = {name: item.encode() if isinstance(item, str) else as_csv(item) for name, item in jags_files(fit).items()}
    write_folder(folder, files, *each_path(inputs), *origins_of(fit.network, fit.model))
