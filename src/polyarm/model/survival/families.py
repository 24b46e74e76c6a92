"""The families of survival curves."""

from dataclasses import dataclass

from polyarm.model.options import Model


@dataclass(frozen=True)
class Family:
    title: str
    curve: str  # the engine's
    shapes: tuple[str, ...] = ()  # of a parametric family
    degree: int | None = None  # of a spline
    is_accelerated: bool = False  # its effects are on time, and not on the hazard
    is_smooth_in_log_time: bool = True
    has_edge: bool = False  # its density can start or end abruptly


FAMILIES = {
    "m_spline": Family("M-spline", "spline", degree=3, is_smooth_in_log_time=False),
    "piecewise": Family("piecewise exponential", "spline", degree=0, is_smooth_in_log_time=False),
    "exponential": Family("exponential", "weibull", is_smooth_in_log_time=False),
    "weibull": Family("Weibull", "weibull", ("log_shape",)),
    "gompertz": Family("Gompertz", "gompertz", ("growth",), is_smooth_in_log_time=False),
    "log_normal": Family("log-normal", "log_normal", ("log_sigma",), is_accelerated=True),
    "log_logistic": Family("log-logistic", "log_logistic", ("log_sigma",), is_accelerated=True),
    "generalised_gamma": Family(
        "generalised gamma", "generalised_gamma", ("log_sigma", "q"), is_accelerated=True, has_edge=True
    ),
}


def family_of(model: Model) -> Family:
    return FAMILIES[model.survival or "m_spline"]
