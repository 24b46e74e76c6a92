"""The column names that polyarm recognises, as other tools and people spell them."""

import re
from collections.abc import Mapping
from functools import lru_cache

from polyarm.data.options import Measure

RATIOS: Mapping[str, Measure] = {
    **dict.fromkeys(("or", "oddsratio"), "or"),
    **dict.fromkeys(("rr", "riskratio", "relativerisk"), "rr"),
    **dict.fromkeys(("hr", "hazardratio"), "hr"),
    **dict.fromkeys(("irr", "rateratio"), "irr"),
    **dict.fromkeys(("rom", "ratioofmeans"), "rom"),
}
DIFFERENCES: Mapping[str, Measure] = {
    **{log + name: measure for log in ("l", "ln", "log") for name, measure in RATIOS.items()},
    **dict.fromkeys(("md", "meandifference", "meandiff"), "md"),
    **dict.fromkeys(("smd", "hedgesg", "stdmeandifference"), "smd"),
}
LINK_SCALE = ("te", "yi", "y", "givmean")  # never a ratio, in the tools that use these names
_SE_OF = [name for effect in DIFFERENCES for name in ("se" + effect, effect + "se")]
LOG_SE = frozenset(name for name in _SE_OF if "md" not in name and "diff" not in name) | {"sete", "selog", "logse"}

SE_OF_CONTRAST = LOG_SE | {*_SE_OF, "sediff", "givse"}


def _limit(*words: str) -> str:
    forms = ("{}", "{}ci", "ci{}", "{}95", "{}95ci", "95ci{}", "95{}", "{}limit", "{}cl", "{}bound", "conf{}")
    return " ".join(form.format(word) for word in words for form in forms)


_NAMES = {
    "study": "study studyid studyname studylabel studlab slab studyn studyc trial trialid trialname",
    "treatment": "treatment treat trt trtn trtc t treatmentname intervention",
    "versus": "versus vs comparator",
    "arm": "arm armid armlabel",
    "treatment_class": "class trtclass treatmentclass",
    "events": "events event r responders xi cases nevents numberofevents nn rn eventsn eventstotal",
    "n": "n ni samplesize total patients participants npatients ntotal numberofpatients",
    "exposure": "exposure e ti persontime personyears patientyears pyears pyrs",
    "time": "time",
    "mean": "mean mi meansd meanse",
    "sd": "sd sdi stddev stdev standarddeviation",
    "se": "se sei sem sete sediff stderr stderror standarderror givse selog logse " + " ".join(_SE_OF),
    "median": "median mdn medianiqr medianq1q3 medianrange medianminmax",
    "q1": "q1 p25 q25 lq quartile1 lowerquartile firstquartile 1stquartile 25thpercentile iqrlow iqrlower",
    "q3": "q3 p75 q75 uq quartile3 upperquartile thirdquartile 3rdquartile 75thpercentile iqrhigh iqrupper",
    "iqr": "iqr interquartilerange",
    "min": "min minimum range rangemin rangelow rangelower",
    "max": "max maximum rangemax rangehigh rangeupper",
    "cluster_size": "clustersize meanclustersize averageclustersize avgclustersize",
    "clusters": "clusters nclusters numclusters numberofclusters noofclusters",
    "icc": "icc intraclustercorrelation intraclasscorrelation intraclustercorrelationcoefficient",
    "variance": "vi variance varte",
    "diff": " ".join(["diff te yi givmean", *RATIOS, *DIFFERENCES]),
    "lower": _limit("lower", "low") + " lcl lci cilb cistart",
    "upper": _limit("upper", "high") + " ucl uci ciub ciend",
    "interval": "95ci ci95 95cri 95confidenceinterval",
    "y": "y",
    "arm_count": "na",
}
# Used only where no column has one of the names above.
_FALLBACKS = {
    "study": "author authors firstauthor authoryear id s",
    "treatment": "drug therapy",
    "group": "group",
    "versus": "control",
    "events": "deaths successes",
    "diff": "estimate effect effectsize es difference",
    "variance": "v var",
    "outcome": "outcome response value score",
}
ROLES = {name: role for role, names in _NAMES.items() for name in names.split()}
FALLBACK_ROLES = {name: role for role, names in _FALLBACKS.items() for name in names.split()}

IDENTIFIERS = frozenset(
    ("patient", "patientid", "subject", "subjectid", "subjid", "usubjid", "participant", "participantid")
)
# These may number something else, such as a study's rows, so that a repeat says nothing.
_CODES = re.compile(
    r"(pat|pt|p|patient|subj|subject|participant|person|record|case|row|rand|screening)?(id|no|nr|num|number|code)"
    r"|(patient|first|last|full|sur)?name|initials|mrn|nhsnumber|dob|dateofbirth|birthdate"
)

TREATED, CONTROL = -1, -2  # the two sides of a comparison, beside arms numbered from 1
QUANTILES = ("median", "q1", "q3", "iqr", "min", "max")
LIMITS = {"lower": "mean_lower", "upper": "mean_upper"}  # the roles that limits take once they are known to be a mean's
CLUSTER_ROLES = ("cluster_size", "clusters", "icc")
AUXILIARY = (*QUANTILES, *LIMITS, "interval", *CLUSTER_ROLES)  # such columns do not show that a row holds arms
PER_ARM = ("treatment", "events", "n", "exposure", "time", "mean", "sd", "se", "diff", "variance", "y", *AUXILIARY)
SIDES = {
    **dict.fromkeys(("experimental", "intervention", "treatment", "treated", "treat", "active", "exp", "trt"), TREATED),
    **dict.fromkeys(("control", "comparator", "ctrl", "ctl", "cont", "placebo", "plac", "pbo"), CONTROL),
}
_IN_META = ("event", "events", "n", "mean", "sd", "time", "total", *QUANTILES, *LIMITS, "clusters", "clustersize")
_SIDED = {
    name: (role, side)
    for role, names in {
        "events": "ai ci tpos cpos x1i x2i rt rc",
        "non_events": "bi di tneg cneg",
        "n": "n1i n2i nt nc",
        "mean": "m1i m2i",
        "sd": "sd1i sd2i",
        "exposure": "t1i t2i",
    }.items()
    for name, side in zip(names.split(), (TREATED, CONTROL) * 4, strict=False)
}
CONTROL_NAMES = (  # placebos, then other controls
    re.compile(r"((pill|oral|matching) )?(placebo|pbo|plac|sham)"),
    re.compile(
        r"control|ctrl|(usual|standard|supportive|best supportive) (of )?care|soc|bsc|tau|treatment as usual"
        r"|no (treatment|intervention|contact|therapy)|none|untreated|unvaccinated|wait(ing)? ?list"
    ),
)


@lru_cache(maxsize=4096)
def key(header: str) -> str:
    """A header without case, spaces or punctuation. A percent sign counts, so `events %` is not `events`."""
    text = re.sub(r"\(?\s*95\s*%\s*(ci|cri)\s*\)?$(?<=\))", "", header.casefold())
    return re.sub(r"[\W_]+", "", re.sub(r"(?<!\d)(?<!\d )%", "percent", text))


def may_identify(header: str) -> bool:
    """Whether a column of patient rows is named like one that says who each is."""
    return key(header) in IDENTIFIERS or _CODES.fullmatch(key(header)) is not None


def stem(header: str) -> str:
    """The key of a column, or of the first of several stacked ones, without an arm's number."""
    return key(header.split(", ")[0]).removesuffix("95ci").rstrip("0123456789")


def arm_role(name: str, roles: Mapping[str, str]) -> tuple[str, int] | None:
    """The role and the arm of a key such as `r2`, `arm2n`, `eventc` or `controlmean`."""
    if name in _SIDED:
        return _SIDED[name]
    numbered = (re.fullmatch(rf"(.+?)(?:arm|group)?([0-9]{{{digits}}})", name) for digits in (1, 2))
    readings = [(match[1], int(match[2])) for match in numbered if match]
    if match := re.fullmatch(r"(?:arm|group)(\d{1,2})(.+)", name):
        readings.append((match[2], int(match[1])))
    for word, side in SIDES.items():
        readings += [(rest, side) for rest in (name.removeprefix(word), name.removesuffix(word)) if rest != name]
    if name[-1:] in ("e", "c") and name[:-1] in _IN_META:
        readings.append((name[:-1], TREATED if name[-1] == "e" else CONTROL))
    for rest, arm in readings:
        role = roles.get(rest, "")
        if role in PER_ARM or role.startswith("category "):
            return role, arm
    return None


@lru_cache(maxsize=4096)
def is_recognised(header: str) -> bool:
    name = key(header)
    return name in ROLES or name in FALLBACK_ROLES or arm_role(name, ROLES) is not None
