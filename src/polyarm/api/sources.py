"""From a data file, an analysis file or a saved fit, with options that override it, to a fit.

The sampler is imported only for a fit, so that `polyarm check` starts quickly.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from polyarm.analysis import GROUPS, Analysis, analysis_at
from polyarm.data.network import Network
from polyarm.data.options import ReadOptions
from polyarm.errors import InputError
from polyarm.files import PathLike, Paths, each_path, expanded
from polyarm.findings import listed
from polyarm.model.options import REPORTING_OPTIONS
from polyarm.options import declared_options, keywords_of
from polyarm.reading.networks import read_with
from polyarm.reading.revising import revise
from polyarm.reviewing.subsets import names_in
from polyarm.saving.container import holds_trial, is_container

if TYPE_CHECKING:
    from polyarm.api.fits import Fit

# These need no second reading of the data.
_REVISIONS = ("reference", "better", "exclude", "exclude_treatments", "merge", "components")


def is_saved(source: PathLike) -> bool:
    path = expanded(source)
    return path.suffix.lower() == ".nc" or is_container(path)


def _revised(saved: "Fit", flags: Mapping[str, Any]) -> tuple[Network, Analysis]:
    """Exclusions and merges add to those that the saved network has had."""
    model = saved.reported(**{key: flags[key] for key in flags.keys() & REPORTING_OPTIONS}).model
    made, analysis = saved.network.options, Analysis.of(saved.network, model, saved.sampling).with_options(flags)
    asked = {option.name: getattr(analysis.read, option.name) for option in declared_options(ReadOptions)}
    changes = {name: value for name, value in asked.items() if value != getattr(made, name)}
    if fixed := [ReadOptions.flag(name) for name in changes if name not in _REVISIONS]:
        raise InputError(
            f"{listed(fixed)} would change how the data are read, and a saved fit holds them as they were read. "
            f"Start from the original file{f', {saved.network.source}' if saved.network.source else ''}."
        )
    options = replace(made, components=changes.pop("components", made.components))
    network = revise(replace(saved.network, options=options), **changes)
    return network, replace(analysis, read=network.options)


@dataclass(frozen=True)
class Source:
    """The data and the options of an analysis, and the `saved` fit if they came from one."""

    network: Network
    analysis: Analysis
    saved: "Fit | None" = None

    @classmethod
    def open(cls, sources: Paths, options: Mapping[str, Any]) -> "Source":
        source, *others = each_path(sources) or [""]
        if not others and is_saved(source):
            from polyarm.api.fits import Fit
            from polyarm.saving.networks import load_fitted

            if holds_trial(expanded(source)):
                raise InputError(f"{source} is a saved trial, not a network. Use polyarm trial, report or export.")
            saved = Fit.of(load_fitted(source))
            return cls(*_revised(saved, options), saved)
        analysis = analysis_at(sources).with_options(options)
        if analysis.outcomes:
            raise InputError(
                f"{source} has [[outcome]] blocks, and this takes one outcome. Give the data file with that outcome's "
                "options. The whole review goes to polyarm fit, audit, report or export, or to polyarm.review."
            )
        return cls(read_with(analysis.data, analysis.read), analysis)

    @property
    def keeps_draws(self) -> bool:
        """Whether there are saved draws, and no option changes them."""
        saved, analysis = self.saved, self.analysis
        if saved is None:
            return False
        reporting = {name: getattr(analysis.model, name) for name in REPORTING_OPTIONS}
        return (
            replace(saved.model, **reporting) == analysis.model
            and replace(saved.sampling, threads=analysis.sampling.threads) == analysis.sampling
            and replace(saved.network, better=self.network.better) == self.network
        )

    def fit(self) -> "Fit":
        from polyarm.api.fits import fit_analysis
        from polyarm.model.design import build_design

        network, model, sampling = self.network, self.analysis.model, self.analysis.sampling
        if self.saved and self.keeps_draws:
            design = build_design(network, model, self.saved.design.refinement)
            return replace(self.saved, network=network, model=model, sampling=sampling, design=design)
        return fit_analysis(network, self.analysis, names_in([network]))


@keywords_of(*GROUPS)
def analyse(source: Paths, **options: Any) -> "Fit":
    """What `polyarm fit SOURCE` does: `analyse("smoking.toml", effects="common")`. Check `Fit.reliable`.

    Parameters
    ----------
    source
        A data file or a list of them, an analysis file (.toml), or a saved fit (.nc), whose draws are kept unless an
        option changes them.
    """
    if isinstance(source, pd.DataFrame):
        raise TypeError("analyse takes files. For a data frame, use polyarm.fit(polyarm.read(frame)).")
    return Source.open(source, options).fit()
