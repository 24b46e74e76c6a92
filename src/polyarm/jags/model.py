"""A binomial or multinomial model in the BUGS language, with its data and starting values.

Each arm `a` of study `s` has a level, which is its treatment's effect plus its deviation. Its linear predictor is the
study's baseline plus that level, less the level of whatever the baseline prior sits on.
"""

import math
from typing import Any

import numpy as np

from polyarm.arrays import Floats, Ints
from polyarm.data.network import Network
from polyarm.engine.families import Density, Family
from polyarm.engine.simulation import quantile
from polyarm.errors import ModelError
from polyarm.jags.language import INVERSES, comment, literal, loop, prior_lines, sampled, weighted_sum
from polyarm.jags.pooling import pooling_lines
from polyarm.results.fitted import Fitted

_LINKS = {"binomial": tuple(INVERSES), "multinomial": ("logit",)}


def _check_writable(network: Network, link: str) -> None:
    """Past this, whatever is not multinomial is binomial."""
    held = "contrasts" if network.is_contrast.any() else f"{network.likelihood} data"
    if network.is_contrast.any() or network.likelihood not in _LINKS:
        raise ModelError(
            f"The JAGS program is for binomial or multinomial (softmax) arms, and this network has {held}."
        )
    if link not in _LINKS[network.likelihood]:
        raise ModelError(f"The JAGS program has no {link} link for {held}.")


def _inside(prior: Density, values: Floats) -> Floats:
    return np.clip(values, *quantile(prior, np.array([0.01, 0.99]))) if prior.bounded else values


def _is_normal(prior: Density) -> bool:
    return prior == Density(Family.NORMAL, prior.location, prior.scale)


class Program:
    """Each method gives the lines of one part, and adds to `data` what they read and to `start` what they sample."""

    def __init__(self, fit: Fitted) -> None:
        self.design, self.network, self.terms = fit.design, fit.design.network, fit.design.terms
        network, self.link = self.network, fit.design.scale.link
        if self.design.adjustment:
            raise ModelError(
                "There is no JAGS program for a model of the patients' own covariates (--regression or --prognostic "
                "on patient rows). It would need their rows, which no export holds."
            )
        _check_writable(network, self.link)
        self.multinomial = network.likelihood == "multinomial"
        self.c = ", c" if self.multinomial else ""  # the further index of whatever each category has
        self.placement, self.arm_count = self.design.baselines.placement, len(network.study)
        self.start: dict[str, Any] = {}

        # Where the baseline is the reference's, a study that lacks it gets an arm on it that has no patients.
        anchored = self.placement == "reference" and not self.terms.comparisons
        self.phantoms = np.flatnonzero(network.lacks_reference & anchored)
        self.study = np.concatenate([network.study, self.phantoms])
        self.treatment = np.concatenate([network.treatment, np.full(len(self.phantoms), network.reference_index)])
        self.data: dict[str, Any] = {"studies": len(network.studies), "arms": self.arm_count, "study": self.study + 1}
        if self.multinomial:
            self.data["categories"] = len(network.categories)

    def each_category(self, *lines: str) -> list[str]:
        return loop("c", "2:categories", *lines) if self.multinomial else list(lines)

    def _padded(self, values: Floats | Ints) -> Floats:
        """With zeros for the phantom arms."""
        return np.concatenate([values, np.zeros((len(self.phantoms), *values.shape[1:]))])

    def _begin(self, name: str, prior: Density, values: Floats, place: Any) -> None:
        """Starting values for the entries `place` of a node, which are NaN for those that are not sampled."""
        node, inside = sampled(name, prior, _inside(prior, values))
        self.start.setdefault(node, np.full(values.shape, np.nan))[place] = np.asarray(inside)[place]

    def _begin_each_category(self, name: str, prior: Density, values: Floats, rows: Any) -> None:
        """`values` is (entry, effect width)."""
        if not self.multinomial:
            return self._begin(name, prior, values[:, 0], rows)
        if _is_normal(prior):
            name, values = f"{name}.step", np.diff(values, prepend=0.0)
        return self._begin(name, prior, np.insert(values, 0, 0.0, axis=1), (rows, slice(1, None)))

    def likelihood(self) -> list[str]:
        network = self.network
        counts = self.design.likelihood.cells(network)
        if self.multinomial:
            odds = ["odds[a, c] <- exp(eta[a, c] - max(eta[a, ]))", "p[a, c] <- odds[a, c] / sum(odds[a, ])"]
            risk = loop("c", "1:categories", *odds)
            self.data["r"], exact, observed = counts, "inprod(r[a, ], log(p[a, ]))", "r[a, ] ~ dmulti(p[a, ], n[a])"
        else:
            risk = [f"p[a] <- {INVERSES[self.link]}(eta[a])"]
            self.data["r"], observed = network.events, "r[a] ~ dbin(p[a], n[a])"
            exact = "(r[a] * log(p[a]) + (n[a] - r[a]) * log(1 - p[a]))"
        if self.link == "cloglog" and np.isfinite(network.time).any():
            self.data["time"], risk = network.time, ["p[a] <- icloglog(eta[a] + log(time[a]))"]
        if self.link == "log":
            self.data["possible"] = np.ones(self.arm_count)
            risk = ["p[a] <- min(exp(eta[a]), 1)", "possible[a] ~ dbern(step(-eta[a]))  # no risk may pass 1"]
        whole = bool((counts == counts.round()).all())
        if whole or not self.multinomial:
            self.data["n"] = counts.sum(axis=1)
        if not whole:
            self.data["zero"] = np.zeros(self.arm_count)
            observed = f"zero[a] ~ dpois(-{exact})  # the same likelihood, for counts that are not whole"
        return [comment("Likelihood"), *loop("a", "1:arms", *risk, observed)]

    def predictors(self) -> list[str]:
        network, c, regression = self.network, self.c, self.design.regression
        if self.design.baselines.on_all_arms:
            self.data |= {"first": network.first_arm + 1, "last": network.first_arm + network.arm_count}
        if self.placement == "pooled":
            self.data["w"] = self.design.baselines.arm_shares(network)
            anchor = f"inprod(w[first[s]:last[s]], level[first[s]:last[s]{c}])"
        elif self.placement == "mean":
            anchor = f"mean(level[first[s]:last[s]{c}])"
        else:
            base = network.first_arm.copy()
            if self.placement == "reference":
                arms = np.flatnonzero(self.treatment == network.reference_index)
                studies, earliest = np.unique(self.study[arms], return_index=True)
                base[studies] = arms[earliest]
            self.data["base"], anchor = base + 1, f"level[base[s]{c}]"
        pooling = pooling_lines(self.design, self.data)
        baseline = "solved" if "pairs" in self.data else "mu"
        predictor = f"eta[a{c}] <- {baseline}[study[a]{c}] + level[a{c}] - anchor[study[a]{c}]"
        if regression and regression.on_baseline_risk:
            self.data["has.reference"] = ~np.isin(np.arange(len(network.studies)), self.phantoms)
            distance = f"(mu[study[a]] - ({literal(self.design.problem.baseline_centre)}))"
            predictor += f" + has.reference[study[a]] * slope[treatment[a], {len(regression.columns)}] * {distance}"
        pinned = ["eta[a, 1] <- 0"] if self.multinomial else []
        return [
            comment("Each arm's predictor is its study's baseline, plus its level less that which the baseline is of"),
            *loop("a", "1:arms", *pinned, *self.each_category(predictor)),
            *loop("s", "1:studies", *self.each_category(f"anchor[s{c}] <- {anchor}")),
            *pooling,
        ]

    def levels(self) -> list[str]:
        terms, regression, c, parts = self.terms, self.design.regression, self.c, []
        self.data["treatment"] = self.treatment + 1
        own = terms.arms - terms.levels[self.network.treatment]
        if regression:
            for k in range(len(regression.columns) - regression.on_baseline_risk):
                self.data[f"x{k + 1}"] = self._padded(regression.design[:, k])
                own -= regression.design[:, k, None] * terms.slopes[k][self.network.treatment]
                parts.append(f"x{k + 1}[a] * slope[treatment[a], {k + 1}{c}]")
        if own.any():  # under a split or unrelated effects, at most one of an arm's coefficients is not its treatment's
            self.data |= {"sign": self._padded(own.sum(axis=1)), "own": self._padded(np.abs(own).argmax(axis=1)) + 1}
            parts.append(f"sign[a] * beta[own[a]{c}]")
        parts += [f"deviation[a{c}]"] if self.design.heterogeneity.names else []
        level = " + ".join([f"level[a{c}] <- d[treatment[a]{c}]", *parts])
        title = "Levels"
        if len(self.phantoms):
            title += f"; the entries after `arms` stand for {self.network.reference} where it is absent"
        return [comment(title), *loop("a", "1:length(treatment)", *self.each_category(level))]

    def treatments(self) -> list[str]:
        names, regression, beta = self.network.treatments, self.design.regression, f"beta[{{}}{self.c}]"
        lines = [
            f"d[{t + 1}{self.c}] <- {weighted_sum(row, beta)}  {comment(name)}"
            for t, (name, row) in enumerate(zip(names, self.terms.levels, strict=True))
        ]
        for k, column in enumerate(regression.columns if regression else ()):
            lines.append(comment(f"Slopes on {column}, which is measured from its centre"))
            rows = enumerate(self.terms.slopes[k])
            lines += [f"slope[{t + 1}, {k + 1}{self.c}] <- {weighted_sum(row, beta)}" for t, row in rows]
        return [comment("Treatments"), *self.each_category(*lines)]

    def _normal(self, name: str, index: str, mean: str, sd: str, *, alike: bool = False) -> list[str]:
        """For categories, each is normal given those before it: independently, or so that all are `alike`.

        What is sampled is the step from one category to the next, which mixes far better when the first is rare.
        """
        if not self.multinomial:
            return [f"{name}[{index}] ~ dnorm({mean}, pow({sd}, -2))"]
        if alike:
            mean = f"{mean} + mean({name}[{index}, 1:(c - 1)])".removeprefix("0 + ")
            sd = f"{sd} * sqrt(c / (2 * (c - 1)))"
        last, step = f"{name}[{index}, c - 1]", f"{name}.step[{index}, c]"
        drawn = [f"{step} ~ dnorm({mean} - {last}, pow({sd}, -2))", f"{name}[{index}, c] <- {last} + {step}"]
        return [f"{name}[{index}, 1] <- 0", *self.each_category(*drawn)]

    def _under(self, name: str, index: str, prior: Density, *, alike: bool) -> list[str]:
        if _is_normal(prior):
            return self._normal(name, index, literal(prior.location), literal(prior.scale), alike=alike)
        drawn = self.each_category(*prior_lines(name, f"[{index}{self.c}]", prior))
        return [*[f"{name}[{index}, 1] <- 0"] * self.multinomial, *drawn]

    def _pairs(self, order: list[int], sd: float) -> list[str]:
        """The prior on every pair, without the overall level that no contrast sees and that would mix slowly."""
        self.data["order"], alike = np.array(order) + 1, self.multinomial and self.terms.symmetric
        first, mean = [f"beta[order[1]{self.c}] <- 0"], f"mean(beta[order[1:(k - 1)]{self.c}])"
        if alike:
            mean += " - mean(beta[order[1:(k - 1)], 1:(c - 1)])"
        spread = f"{sd * math.sqrt(2):.15g} * sqrt(k / (2 * (k - 1)))"
        return [
            comment("Each level given those before it, such that any two differ by the SD of the prior"),
            *(loop("c", "1:categories", *first) if self.multinomial else first),
            *loop("k", "2:length(order)", *self._normal("beta", "order[k]", mean, spread, alike=alike)),
        ]

    def coefficients(self) -> list[str]:
        terms, lines, first = self.terms, [], 0
        for group in terms.groups:
            own, first = list(range(first, first + group.count)), first + group.count
            lines += [comment(f"beta[{j + 1}]: {terms.names[j]}") for j in own]
            span = f"{own[0] + 1}:{first}"
            if own[0] == 0 and terms.on_pairs:
                home = int(terms.levels[self.network.reference_index, :first].argmax())
                own.remove(home)
                lines += self._pairs([home, *own], group.prior.scale)
            elif group.sampled_sd is None:
                lines += loop("j", span, *self._under("beta", "j", group.prior, alike=terms.symmetric))
            else:
                sd = f"sd[{group.sampled_sd + 1}]"
                lines += loop("j", span, *self._normal("beta", "j", "0", sd, alike=terms.symmetric))
            self._begin_each_category("beta", group.prior, np.zeros((len(terms.names), self.design.effect_width)), own)
        sds = {name: sd.density for name, sd in terms.sds.items()}
        return [comment("Priors of the coefficients"), *lines, *self._spreads("sd", sds)]

    def _spreads(self, name: str, priors: dict[str, Density]) -> list[str]:
        lines = []
        for k, (label, prior) in enumerate(priors.items()):
            *before, last = prior_lines(name, f"[{k + 1}]", prior)
            lines += [*before, f"{last}  {comment(label)}"]
            self._begin(name, prior, np.full(len(priors), 0.5), k)
        return lines

    def baselines(self) -> list[str]:
        network, prior, crude = self.network, self.design.baselines.priors[0], self.design.observations.start
        start = np.add.reduceat(crude, network.first_arm) / network.arm_count[:, None]
        if self.link == "log":  # low enough that no arm starts at a risk above 1
            start -= 1 + np.ptp(self.terms.arms @ np.nan_to_num(self.start.get("beta", 0 * self.terms.arms[0])))
        self._begin_each_category("mu", prior, start, slice(None))
        drawn = self._under("mu", "s", prior, alike=self.design.baselines.on_all_arms)
        sits_on = next(use.sits_on for use in self.design.priors if use.name == "baseline")
        exchangeable = self.design.baselines.exchangeable
        if exchangeable is None:
            return [comment(f"Prior of the {sits_on}"), *loop("s", "1:studies", *drawn)]
        self.data |= {"exchangeable": np.flatnonzero(~network.lacks_reference) + 1, "kind": exchangeable.design}
        count = len(self.terms.names)
        mean = f"inprod(kind[s, ], beta[{count - exchangeable.design.shape[1] + 1}:{count}])"
        own = self._normal("mu", "s", mean, f"sd[{len(self.terms.sds)}]")
        lines = [
            comment("Exchangeable baselines, about a mean for each kind of study"),
            *loop("s", "exchangeable", *own),
        ]
        if len(self.phantoms):
            self.data["independent"] = self.phantoms + 1
            lines += loop("s", "independent", *drawn)
        return lines

    def _correlated(self) -> list[str]:
        """The LKJ prior, through the partial correlations of Lewandowski, Kurowicka and Joe's C-vine."""
        heterogeneity = self.design.heterogeneity
        size, eta = len(heterogeneity.active), literal(heterogeneity.lkj or 1)
        is_active = self.treatment[:, None] == np.array(heterogeneity.active)
        self.data |= {"active": is_active.argmax(axis=1) + 1, "is.active": is_active.any(axis=1)}
        self.start["z"] = np.zeros((len(self.network.studies), size))
        shape = f"{eta} + ({size} - 1 - j) / 2"
        below = [
            f"vine[i, j] ~ dbeta({shape}, {shape})",
            "root[i, j] <- (2 * vine[i, j] - 1) * rest[i, j]",
            "rest[i, j + 1] <- rest[i, j] * sqrt(1 - pow(2 * vine[i, j] - 1, 2))",
        ]
        row = [
            "rest[i, 1] <- 1",
            *loop("j", "1:(i - 1)", *below),
            "root[i, i] <- rest[i, i]",
            *loop("j", f"(i + 1):{size}", "root[i, j] <- 0"),
            *loop("j", f"1:{size}", "correlation[i, j] <- inprod(root[i, ], root[j, ])"),
            *loop("s", "1:studies", "z[s, i] ~ dnorm(0, 1)", "u[s, i] <- tau[i] * inprod(root[i, 1:i], z[s, 1:i])"),
        ]
        return [
            comment(
                f"Random effects against the reference; their correlations are lkj({eta}), with Cholesky factor `root`"
            ),
            *loop("i", f"1:{size}", *row),
            *loop("a", "1:length(treatment)", "deviation[a] <- is.active[a] * u[study[a], active[a]]"),
        ]

    def _by_class(self) -> list[str]:
        heterogeneity, studies = self.design.heterogeneity, len(self.network.studies)
        most = int(np.bincount(self.study).max()) - 1
        loading, share = np.zeros((len(self.study), most)), np.zeros((studies, most, len(heterogeneity.names)))
        for study in range(studies):
            arms = np.flatnonzero(self.study == study)
            z, shares = heterogeneity.deviations(self.treatment[None, arms])
            loading[arms, : len(arms) - 1], share[study, : len(arms) - 1] = z[0], shares[0]
        self.data |= {"loading": loading, "share": share.reshape(studies * most, -1)}
        sd = f"spread[s] * sqrt(max(inprod(share[{most} * (s - 1) + j, ], pow(tau, 2)), 0))"
        drawn = ["z[s, j] ~ dnorm(0, 1)", f"u[s, j] <- {sd} * z[s, j]"]
        if self.multinomial:
            drawn = loop("c", "1:categories", "z[s, j, c] ~ dnorm(0, 1)")
            drawn += self.each_category(f"u[s, j, c] <- {sd} * (z[s, j, c] - z[s, j, 1]) / sqrt(2)")
        deviation = self.each_category(f"deviation[a{self.c}] <- inprod(loading[a, ], u[study[a], 1:{most}{self.c}])")
        lines = [
            comment("Random effects, from independent contrasts within and between a study's classes"),
            *loop("s", "1:studies", *loop("j", f"1:{most}", *drawn)),
            *loop("a", "1:length(treatment)", *deviation),
        ]
        for k, floor in enumerate(heterogeneity.floors):
            self.data["above.floor"] = np.ones(k + 1)
            least = " - ".join(
                f"{literal(w)} * pow(tau[{h + 1}], 2)" for h, w in zip(floor.others, floor.shares, strict=True)
            )
            lines.append(f"above.floor[{k + 1}] ~ dbern(step(pow(tau[{floor.tau + 1}], 2) - {least}))")
        return lines

    def _exchangeable(self) -> list[str]:
        df, by_class = self.design.problem.student_df, len(self.design.heterogeneity.names) > 1
        lines = ["spread[s] <- 1" if by_class else "spread[s] <- tau[1]"]
        if df:
            self.start["weight"] = np.ones(len(self.network.studies))
            half = literal(df / 2)
            lines = [f"weight[s] ~ dgamma({half}, {half})  # makes them Student t", f"{lines[0]} / sqrt(weight[s])"]
        if by_class:
            return [*loop("s", "1:studies", *lines), *self._by_class()]
        self.start["z"] = np.zeros((len(self.study), *[len(self.network.categories)] * self.multinomial))
        if self.multinomial:
            drawn = loop("c", "1:categories", "z[a, c] ~ dnorm(0, 1)")
            drawn += self.each_category("deviation[a, c] <- spread[study[a]] * (z[a, c] - z[a, 1]) / 2")
        else:
            drawn = ["z[a] ~ dnorm(0, 1)", "deviation[a] <- spread[study[a]] * z[a] / sqrt(2)"]
        return [
            comment("Random effects: each difference of two arms has this spread, and two such have correlation 0.5"),
            *loop("s", "1:studies", *lines),
            *loop("a", "1:length(treatment)", *drawn),
        ]

    def random_effects(self) -> list[str]:
        heterogeneity = self.design.heterogeneity
        if not heterogeneity.names:
            return []
        lines = self._exchangeable() if heterogeneity.lkj is None else self._correlated()
        return lines + self._spreads("tau", dict(zip(heterogeneity.names, heterogeneity.priors, strict=True)))

    def parts(self) -> list[list[str]]:
        steps = (self.likelihood, self.predictors, self.levels, self.treatments, self.random_effects)
        return [lines for step in (*steps, self.coefficients, self.baselines) if (lines := step())]
