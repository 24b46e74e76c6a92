"""The sentences of the methods that say how reported numbers were converted."""

from collections.abc import Iterator

from polyarm.arrays import Bools
from polyarm.data.network import Network
from polyarm.findings import counted


def conversion_sentences(network: Network) -> Iterator[str]:
    def studies(arms: Bools) -> str:
        return counted(len(network.study_names(arms)), "study", "studies")

    with_intervals = {
        name for note in network.notes if note.code == "data.arm_se_from_interval" for name in note.subjects
    }
    if count := len(with_intervals.intersection(network.studies)):
        yield (
            f"In {counted(count, 'study', 'studies')}, standard errors of means were derived from confidence "
            "intervals, by the t distribution where the arm's size was known."
        )
    made = network.conversions
    if made is None:
        return
    if made.mean_estimated.any():
        yield f"In {studies(made.mean_estimated)}, means were estimated from medians (Luo et al. 2018)."
    if made.sd_estimated.any():
        yield (
            f"In {studies(made.sd_estimated)}, standard deviations were estimated from quartiles or ranges "
            "(Wan et al. 2014)."
        )
    if made.sd_imputed.any():
        scale = " on the same scale" if network.options.impute_within else ""
        yield (
            f"In {studies(made.sd_imputed)}, missing standard deviations were pooled from the study's other arms, or "
            f"else from the other studies{scale} (Furukawa et al. 2006)."
        )
    if made.is_reversed.any():
        yield f"In {studies(made.is_reversed)} the scale ran the other way, so the results were multiplied by -1."
    if made.is_clustered.any():
        iccs = made.icc[made.is_clustered]
        span = " to ".join(dict.fromkeys((f"{iccs.min():g}", f"{iccs.max():g}")))
        yield (
            f"In {studies(made.is_clustered)} clusters were randomised, so sizes were divided, or variances "
            f"multiplied, by the design effect, with an intracluster correlation of {span}."
        )
