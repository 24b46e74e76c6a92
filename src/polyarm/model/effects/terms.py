"""The coefficients that a model gives to treatments: effects, classes, components, slopes and splits.

Every kind of model is another block of columns here. A treatment's `level` matters only as a difference from another's.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from polyarm.arrays import Bools, Floats, Ints
from polyarm.data.geometry import treatment_order
from polyarm.data.network import Network
from polyarm.engine.families import STANDARD_NORMAL, Density
from polyarm.engine.problem import Coefficients
from polyarm.errors import ModelError
from polyarm.findings import listed
from polyarm.likelihoods.measures import Scale
from polyarm.likelihoods.registry import likelihood_of
from polyarm.model.choices import Choices, centred_normal
from polyarm.model.effects.components import component_design, is_additive
from polyarm.model.effects.regression import Prognostic, Regression
from polyarm.model.options import Model
from polyarm.model.parameters import Combination, CombinationKind, SampledSd
from polyarm.model.priors.distributions import HalfNormal, Normal, Prior

MOST_COEFFICIENTS = 2000


@dataclass(frozen=True, eq=False)
class Terms:
    """Every matrix has a column for each coefficient."""

    names: tuple[str, ...]
    groups: tuple[Coefficients, ...]
    sds: dict[str, SampledSd]  # the SDs that some groups' priors sample
    arms: Floats  # (arm, coefficient): each arm's level, with its covariates
    levels: Floats  # (treatment, coefficient), at the centre of the covariates
    slopes: Floats  # (column of the regression, treatment, coefficient)
    prognostic: Floats  # (column that differs between an arm's patients, coefficient)
    combinations: tuple[Combination, ...]  # slopes, components, class effects and a split's difference
    comparisons: dict[tuple[str, str], Floats]  # under unrelated effects, each (treatment, versus)
    pooled: Bools  # coefficients that other parameters hold in place, such as exchangeable slopes
    symmetric: bool  # whether the effects prior is one that treats all categories alike
    on_pairs: bool  # whether the first group is of levels, whose prior is one on every pair of them

    @property
    def reported(self) -> dict[str, Floats]:
        return {item.name: item.row for item in self.combinations}

    @property
    def evidence(self) -> dict[str, Floats]:
        return {item.name: item.evidence for item in self.combinations}

    @property
    def split_difference(self) -> Floats:
        """The direct effect less the indirect one, in a model with a node split."""
        return next(item.row for item in self.combinations if item.kind == "difference")

    @property
    def baseline_risk_slopes(self) -> Floats:
        """(treatment, coefficient), under a regression on baseline risk, whose last column that is."""
        return np.asarray(self.slopes[-1])


class Hidden(NamedTuple):
    """Coefficients that no arm's level has, such as a curve's shape. With an `sd`, their prior is normal with that."""

    names: list[str]
    prior: Density
    sd_name: str = ""
    sd: SampledSd | None = None


@dataclass(frozen=True, eq=False)
class _Block:
    names: list[str]
    group: Coefficients
    matrix: Floats  # (treatment, name), or (arm, name) if `by_arm`
    slope_of: int | None = None
    by_arm: bool = False


def find_treatment(network: Network, name: str, option: str = "") -> int:
    if name not in network.treatments:
        where = f"{option}: t" if option else "T"
        raise ModelError(f"{where}here is no treatment {name!r}. The treatments are {listed(network.treatments, 40)}.")
    return network.treatments.index(name)


def class_membership(network: Network, needed_for: str) -> tuple[list[str], Floats]:
    if not network.classes:
        raise ModelError(
            f"{needed_for} needs a column of treatment classes: call it class, or name it with --treatment-class."
        )
    names = list(dict.fromkeys(network.classes))
    return names, (np.array(network.classes)[:, None] == np.array(names)).astype(float)


def ordered_treatments(network: Network, model: Model) -> list[str]:
    """Those that the model lists, then the rest by number of studies and patients."""
    for name in model.treatment_order:
        find_treatment(network, name, "--treatment-order")
    return list(dict.fromkeys([*model.treatment_order, *treatment_order(network)]))


class _Builder:
    def __init__(self, network: Network, model: Model, scale: Scale, choices: Choices) -> None:
        self.network, self.model, self.scale, self.choices = network, model, scale, choices
        self.blocks: list[_Block] = []
        self.sds: dict[str, SampledSd] = {}
        self.combinations: list[Combination] = []  # their rows end at the last term that they hold
        self.pairs: list[tuple[str, str]] = []
        self.symmetric = model.priors.effects_on != "reference"
        self.on_pairs = False
        self.effects = Prior()

    def add(self, names: list[str], prior: Density, matrix: Floats, sd: str = "", **how: int | bool | None) -> int:
        """Returns the block's first column."""
        first = sum(len(block.names) for block in self.blocks)
        copies = likelihood_of(self.network).effect_width(self.network)
        if (first + len(names)) * copies > MOST_COEFFICIENTS:
            raise ModelError(f"This model has more than {MOST_COEFFICIENTS:,} effects and slopes, which is the limit.")
        if names:
            group = Coefficients(len(names), prior, list(self.sds).index(sd) if sd else None)
            self.blocks.append(_Block(names, group, matrix, **how))  # type: ignore[arg-type]
        return first

    def report(self, kind: CombinationKind, name: str, first: int, weights: Floats, **about: str) -> None:
        """`weights` are those of the terms from the `first` onwards."""
        row = np.pad(weights, (first, 0))
        self.combinations.append(Combination(kind, name, row, row, **about))

    def choose_effects(self, sits_on: str) -> Density:
        self.effects = self.choices.prior(
            "effects", Normal(0, 10 * self.scale.unit), f"{self.scale.link_label} {sits_on}"
        )
        self.symmetric &= centred_normal(self.effects)
        return self.effects.density

    def add_levels(self, kind: str, names: list[str], members: Floats) -> Floats:
        """A level for each treatment or class. Returns (name, coefficient): each against the reference's."""
        home, identity = int(members[self.network.reference_index].argmax()), np.eye(len(names))
        if self.model.priors.effects_on == "reference":
            keep = np.arange(len(names)) != home
            prior = self.choose_effects(f"of each {kind} against {names[home]}")
            self.add([f"effect[{name}]" for name in np.array(names)[keep]], prior, members[:, keep])
            return identity[:, keep]
        prior = self.choose_effects(f"of every pair of {'classes' if kind == 'class' else 'treatments'}")
        if not self.symmetric:
            raise ModelError(
                f"Only a normal prior with mean 0 can sit on every pair. For {self.effects}, add "
                "--effects-prior-on reference, which makes the results depend a little on the reference."
            )
        self.add([f"level[{name}]" for name in names], replace(prior, scale=prior.scale / math.sqrt(2)), members)
        self.on_pairs = True
        return np.asarray(identity - identity[home])

    def add_classes(self) -> None:
        names, members = class_membership(self.network, "--class-effects")
        if len(names) < 2:
            raise ModelError("Class effects need at least two classes.")
        for name, row in zip(names, self.add_levels("class", names, members), strict=True):
            if row.any():
                self.report("class", f"class[{name}]", 0, row, label=name)
        several = [c for c in range(len(names)) if members[:, c].sum() > 1]
        if self.model.class_effects == "common" or not several:
            return
        prior = self.choices.sampled_sd("class_sd", HalfNormal(self.scale.unit), "SD of the effects within a class")
        for c in several:
            sd = "class_sd" if self.model.class_sd == "shared" else f"class_sd[{names[c]}]"
            self.sds[sd], own = prior, np.flatnonzero(members[:, c])
            labels = [f"deviation[{self.network.treatments[t]}]" for t in own]
            self.add(labels, STANDARD_NORMAL, np.eye(len(members))[:, own], sd)

    def add_components(self) -> None:
        names, holds, inactive = component_design(self.network, self.model)
        prior = self.choose_effects(
            "of adding each component" + (f", taking {inactive} as inactive" if inactive else "")
        )
        own = [f"component[{name}]" for name in names]
        self.add(own, prior, holds)
        for k, name in enumerate(names):
            self.report("component", own[k], k, np.ones(1), label=name)

    def add_unrelated(self) -> None:
        """Each study is measured from one of its arms, and each pair of treatments so compared has its own effect."""
        network, order = self.network, ordered_treatments(self.network, self.model)
        rank: Ints = np.array([order.index(name) for name in network.treatments])[network.treatment]
        base = rank[network.first_arm]
        if self.model.unrelated_against == "order":
            base = np.minimum.reduceat(rank, network.first_arm)
        base = base[network.study]
        codes = np.minimum(base, rank) * len(order) + np.maximum(base, rank)
        pairs = np.unique(codes[base != rank])
        self.pairs = [(order[code % len(order)], order[code // len(order)]) for code in pairs]
        prior = self.choose_effects("of each comparison")
        names = [f"effect[{treatment} vs {versus}]" for treatment, versus in self.pairs]
        matrix = (codes[:, None] == pairs[: MOST_COEFFICIENTS + 1]) * np.sign(rank - base)[:, None].astype(float)
        self.add(names, prior, matrix, by_arm=True)

    def add_split(self) -> None:
        """In each study that has both, the first treatment's arms get a further difference."""
        network = self.network
        first, second = (network.treatment == find_treatment(network, name, "--split") for name in self.model.split)
        both = (np.bincount(network.study, first) * np.bincount(network.study, second) > 0)[network.study]
        if not both.any():
            raise ModelError(f"--split: no study compares {listed(self.model.split)} directly.")
        column = self.add(["difference"], self.effects.density, (first & both)[:, None].astype(float), by_arm=True)
        self.report("difference", "difference", column, np.ones(1))

    def add_slopes(self, regression: Regression) -> None:
        """The reference has no slope, so each is that of an effect against it."""
        network, how = self.network, self.model.interactions
        names, members = list(network.treatments), np.eye(len(network.treatments))
        if how == "class":
            names, members = class_membership(network, "--interactions class")
        keep = members[network.reference_index] == 0
        names, members = list(np.array(names)[keep]), members[:, keep]
        widenings = regression.widenings()
        for c, (column, spread) in enumerate(zip(regression.columns, regression.spreads(self.scale.unit), strict=True)):
            unit, own = self.scale.unit / spread, [f"{column}[{name}]" for name in names]
            chosen = self.choices.prior("coefficients", Normal(0, 10 * unit * widenings[c]), f"slope on {column}")
            prior = chosen.density
            if likelihood_of(network).effect_per_category and self.symmetric and not centred_normal(chosen):
                raise ModelError(
                    f"Only a normal prior with mean 0 treats the categories alike. For {chosen} on a slope, add "
                    "--effects-prior-on reference."
                )
            if how in ("class", "independent"):
                first = self.add(own, prior, members, slope_of=c)
                for k, name in enumerate(names):
                    self.report("slope", own[k], first + k, np.ones(1), label=name, column=column)
                continue
            first = self.add([column], prior, members.sum(axis=1, keepdims=True), slope_of=c)
            self.report("slope", column, first, np.ones(1), column=column)
            if how == "exchangeable":
                sd = f"interaction_sd[{column}]"
                self.sds[sd] = self.choices.sampled_sd(
                    "interaction_sd", HalfNormal(unit), f"SD of the slopes on {column}"
                )
                self.add([f"deviation[{name}]" for name in own], STANDARD_NORMAL, members, sd, slope_of=c)
                for k, deviation in enumerate(np.eye(len(own))):
                    self.report("slope", own[k], first, np.r_[1.0, deviation], label=names[k], column=column)

    def add_prognostic(self, columns: Prognostic) -> None:
        """A slope of the outcome itself on each, under every treatment."""
        for column, values, width in zip(columns.names, columns.arm_means.T, columns.widths, strict=True):
            default, name = Normal(0, 10 * self.scale.unit * width), f"prognostic[{column}]"
            prior = self.choices.prior("coefficients", default, f"prognostic slope on {column}")
            first = self.add([name], prior.density, values[:, None], by_arm=True)
            self.report("prognostic", name, first, np.ones(1), column=column)

    def add_hidden(self, block: Hidden) -> None:
        if block.sd is not None:
            self.sds[block.sd_name] = block.sd
        self.add(
            block.names, block.prior, np.zeros((len(self.network.study), len(block.names))), block.sd_name, by_arm=True
        )

    def _completed(self, levels: Floats) -> Iterator[Combination]:
        """With a weight for every term, and each class with the mean of its members as its evidence."""
        class_means: dict[str | None, Floats] = {}
        if self.model.class_effects:
            classes, members = class_membership(self.network, "--class-effects")
            means = members.T @ levels / members.sum(axis=0)[:, None]
            means -= members[self.network.reference_index] @ means
            class_means = dict(zip(classes, means, strict=True))
        for item in self.combinations:
            row = np.pad(item.row, (0, levels.shape[1] - len(item.row)))
            yield replace(item, row=row, evidence=class_means[item.label] if item.kind == "class" else row)

    def finish(self, regression: Regression | None) -> Terms:
        network, names = self.network, [name for block in self.blocks for name in block.names]
        levels, pooled = np.zeros((len(network.treatments), len(names))), np.zeros(len(names), bool)
        slopes = np.zeros((len(regression.columns) if regression else 0, *levels.shape))
        arms, first = np.zeros((len(network.study), len(names))), 0
        for block in self.blocks:
            span, first = slice(first, first + len(block.names)), first + len(block.names)
            arms[:, span] = block.matrix if block.by_arm else block.matrix[network.treatment]
            if regression and block.slope_of is not None:
                slopes[block.slope_of, :, span], pooled[span] = block.matrix, block.group.sampled_sd is not None
                arms[:, span] *= regression.design[:, block.slope_of, None]
            elif not block.by_arm:
                levels[:, span] = block.matrix
        combinations = tuple(self._completed(levels))
        return Terms(
            names=tuple(names),
            groups=tuple(block.group for block in self.blocks),
            sds=self.sds,
            arms=arms,
            levels=levels,
            slopes=slopes,
            prognostic=np.reshape([item.row for item in combinations if item.kind == "prognostic"], (-1, len(names))),
            combinations=combinations,
            comparisons={pair: np.eye(1, len(names), k)[0] for k, pair in enumerate(self.pairs)},
            pooled=pooled,
            symmetric=self.symmetric,
            on_pairs=self.on_pairs,
        )


def build_terms(
    network: Network,
    model: Model,
    scale: Scale,
    choices: Choices,
    regression: Regression | None,
    prognostic: Prognostic | None = None,
    hidden: Sequence[Hidden] = (),
) -> Terms:
    builder = _Builder(network, model, scale, choices)
    if model.consistency == "unrelated":
        if model.split or model.class_effects:
            raise ModelError("Unrelated effects cannot be combined with --split or --class-effects.")
        builder.add_unrelated()
    elif is_additive(network, model):
        if model.class_effects:
            raise ModelError("Components cannot be combined with --class-effects.")
        builder.add_components()
    elif model.class_effects:
        builder.add_classes()
    else:
        builder.add_levels("treatment", list(network.treatments), np.eye(len(network.treatments)))
    if model.split:
        builder.add_split()
    if regression and regression.columns:
        builder.add_slopes(regression)
    if prognostic:
        builder.add_prognostic(prognostic)
    for block in hidden:
        builder.add_hidden(block)
    return builder.finish(regression)
