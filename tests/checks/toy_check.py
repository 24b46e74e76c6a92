"""A check in one file: the largest study, with a finding, a table and a figure."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from polyarm.checks.check import Check, Method, Table, table_view
from polyarm.findings import Finding
from polyarm.rendering.columns import Label, Share
from polyarm.rendering.sections import Drawing, Section


def run(auditee):
    network = auditee.fit.network
    shares = np.bincount(network.study, network.n) / network.n.sum()
    largest = network.studies[shares.argmax()]
    yield Finding("size.largest", "caution", (largest,), f"{largest} has the most patients.")
    yield Table("sizes", pd.DataFrame({"study": network.studies, "share": shares}))
    yield Method("weighing the studies")


def show(audit):
    yield Section("Study sizes", (), audit.tables["sizes"], [Label("study"), Share("share", "of the patients")])


def bars(table):
    figure = Figure()
    figure.subplots().barh(table["study"], table["share"])
    return figure


def figures(audit):
    yield Drawing("sizes", "Each study's share", partial(bars, audit.tables["sizes"]))


CHECK = Check("size", run, [table_view("sizes", show, figures=figures, figure_names=["sizes"])])
