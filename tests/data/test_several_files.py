"""Patient rows, arms, contrasts and summaries from several files are one network."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from helpers import told

import polyarm as pa
from polyarm.analysis import read_analysis
from polyarm.cli.main import main
from polyarm.errors import DataError
from polyarm.reading.revising import revise
from polyarm.reading.targets import named_as_in

PATIENTS = """study,treatment,events,age,sex,smoker
P1,Placebo,0,50,F,0
P1,Placebo,1,60,M,1
P1,A,1,55,F,1
P1,A,1,71,M,0
P1,A,0,45,M,0
"""
ARMS = "study,treatment,r,n\nG1,Placebo,5,50\nG1,B,9,52\nG2,A,7,40\nG2,B,8,41\n"
SUMMARIES = """study,treatment,n,age_mean,age_sd,sex_F,smoker
G1,B,55,61,8,0.4,0.3
G1,Placebo,54,62,9,0.5,0.2
G2,A,40,50,7,0.6,0.1
G2,B,41,51,6,0.7,0.4
"""
CONTRASTS = "study,treatment,versus,lnOR,se\nC1,C,B,-0.3,0.2\n"


@pytest.fixture
def files(tmp_path):
    def write(*texts):
        paths = [tmp_path / f"{name}.csv" for name in "abcdef"[: len(texts)]]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text, encoding="utf-8")
        return paths

    return write


def with_column(text, header, *cells):
    return "\n".join(f"{line},{cell}" for line, cell in zip(text.splitlines(), (header, *cells), strict=True))


def test_every_order_gives_the_same_network(files):
    paths = files(PATIENTS, ARMS, SUMMARIES, CONTRASTS)
    network = pa.read(paths)
    assert network.studies == ("P1", "G1", "G2", "C1")
    assert (network.likelihood, network.measure, network.reference) == ("binomial", "or", "Placebo")
    assert network.has_rows.tolist() == [True] * 2 + [False] * 6
    assert network.n[:6].tolist() == [2, 3, 50, 52, 40, 41]
    assert network.covariates["age"][:6].tolist() == [55, 57, 62, 61, 50, 51]
    assert network.covariates["age_sd"][2:6].tolist() == [9, 8, 7, 6]
    for order in list(itertools.permutations(paths))[1::4]:
        assert pa.read(order) == network
    assert pa.read([pd.read_csv(paths[1]), paths[3], paths[2], pd.read_csv(paths[0])]) == network


def test_arms_in_two_files_are_those_of_one(files):
    more = "G3,A,3,30\nG3,Placebo,1,31\n"
    one, two, both = files(ARMS, "Trial,Drug,Events,Total\n" + more, ARMS + more)
    assert pa.read([two, one]) == pa.read(both)


@pytest.mark.parametrize(
    "headers",
    [
        "mean_age,sd_age,Sex F,Smoker",
        "Age (mean),Age (SD),prop_sex_f,smoker proportion",
        "age.mean,AGE.SD,sex.f,smoker_mean",
        "Age,age_sd,sex_F,smoker",
    ],
)
def test_summaries_take_the_names_of_the_patients_columns(files, headers):
    *rest, usual, own = files(PATIENTS, ARMS, SUMMARIES, SUMMARIES.replace("age_mean,age_sd,sex_F,smoker", headers))
    assert pa.read([*rest, own]) == pa.read([*rest, usual])


def test_a_mean_and_sd_may_share_a_cell_in_the_file_of_arms(files):
    network = pa.read(files(PATIENTS, with_column(ARMS, "Age mean (SD)", "62 (9)", "61 (8)", "50 ± 7", "")))
    assert np.array_equal(network.covariates["age_mean"][2:], [62, 61, 50, np.nan], equal_nan=True)
    assert np.array_equal(network.covariates["age_sd"][2:], [9, 8, 7, np.nan], equal_nan=True)


def test_a_population_is_spelled_as_arms_may_be(files):
    network = pa.read(files(PATIENTS, ARMS))
    target = pa.Model(population={"Mean age": 60, "Age (SD)": 5, "Sex: F": 0.5, "Smoker": 0.1}).population
    assert set(named_as_in(network, target).columns) == {"age_mean", "age_sd", "sex_F", "smoker"}


def test_a_summary_may_be_for_a_whole_study_and_conditions_on_it_choose_studies(files):
    paths = files(PATIENTS, ARMS, "study,year,age_mean\nG1,2010,60\nG2,1990,50\nP1,2020,99\n")
    assert pa.read(paths).covariates["age"].tolist() == [55, 57, 60, 60, 50, 50]
    assert pa.read(paths, where="year>=2000").studies == ("P1", "G1")


def test_options_apply_to_the_files_that_have_their_columns(files):
    *own, patients, arms = files(PATIENTS.replace("events", "cured"), ARMS.replace(",n", ",size"), PATIENTS, ARMS)
    assert pa.read(own, outcome="cured", n="size", patient_rows=True) == pa.read([patients, arms])


@pytest.mark.parametrize(
    ("options", "studies"),
    [
        ({"exclude": "P1"}, ("G1", "G2")),
        ({"exclude": "G1,G2"}, ("P1",)),
        ({"where": "study=P1|G2"}, ("P1", "G2")),
        ({"where": "study!=P1"}, ("G1", "G2")),
        ({"exclude_treatments": "Placebo"}, ("G2",)),
    ],
)
def test_selections_apply_to_the_whole(files, options, studies):
    network = pa.read(files(PATIENTS, ARMS, SUMMARIES), **options)
    assert network.studies == studies
    assert (network.patient_rows is not None) == ("P1" in studies)


def test_a_condition_that_a_file_cannot_judge_gets_a_caution(files):
    network = pa.read(files(PATIENTS, ARMS), where="age<70")
    assert len(network.patient_rows) == 4
    assert told(network, "data.unfiltered_file", "caution")


def test_a_summary_of_an_unknown_study_gets_a_caution(files):
    assert told(pa.read(files(PATIENTS, ARMS, SUMMARIES.replace("G2", "G9"))), "data.summaries_unused", "caution")


def test_a_covariate_is_missing_for_the_patients_of_a_file_without_it(files):
    men = "study,treatment,events,Sex,smoker\n" + "P2,A,0,M,0.3\nP2,A,1,M,0.3\nP2,B,0,M,0.4\nP2,B,1,M,0.4\n"
    network = pa.read(files(PATIENTS, men))
    own = {name: values[5:] for name, values in network.patient_rows.covariates.items()}
    assert own["sex"].tolist() == ["M"] * 4
    assert np.isnan([own["age"], own["smoker"]]).all()
    assert network.covariates["smoker"][2:].tolist() == [0.3, 0.4]


@pytest.mark.parametrize(("female", "male"), [("f", "m"), ("0", "1")])
def test_levels_that_files_write_differently_get_a_caution(files, female, male):
    other = PATIENTS.replace("P1", "P2").replace(",F,", f",{female},").replace(",M,", f",{male},")
    assert told(pa.read(files(PATIENTS, other)), "data.doubtful_levels", "caution")


def test_summaries_of_covariates_are_not_those_of_a_continuous_outcome(files):
    arms = "study,treatment,mean_age,sd_age,age_median,n_baseline,mean,sd,n\n"
    arms += "G,A,60,8,61,44,1.5,2,40\nG,B,62,9,63,45,2.5,3,41"
    network = pa.read(files(PATIENTS.replace("events", "score").replace("A,1,71", "A,3.5,71"), arms))
    assert [getattr(network, name)[2:].tolist() for name in ("mean", "sd", "n")] == [[1.5, 2.5], [2, 3], [40, 41]]
    assert network.covariates["age_sd"][2:].tolist() == [8, 9]
    assert not network.from_patients
    assert revise(network, exclude="G").from_patients


def test_hazard_ratios_mix_with_survival_rows(files):
    times = with_column(PATIENTS, "time", 1, 2, 3, 4, 5)
    network = pa.read(files(times, "study,treatment,versus,HR,lower,upper\nC1,B,A,0.5,0.25,1\n"), likelihood="survival")
    assert (network.likelihood, network.measure) == ("survival", "hr")
    assert network.diff[2:].sum() == pytest.approx(np.log(0.5))


def test_classes_come_from_any_file(files):
    paths = files(with_column(PATIENTS, "class", *"PPXXX"), with_column(ARMS, "class", *"PYXY"))
    assert pa.read(paths).classes == ("P", "X", "Y")


@pytest.mark.parametrize(
    ("texts", "options", "said"),
    [
        ((ARMS.replace("G1", "P1"),), {}, "a.csv and b.csv each have an outcome for 'P1'"),
        ((ARMS.replace("G1", "p1"),), {}, "'P1' in a.csv and 'p1' in b.csv differ only in spelling"),
        ((ARMS.replace("Placebo", "placebo"),), {}, "--merge placebo=Placebo"),
        ((ARMS.replace(",n", ",exposure"),), {}, "a.csv has binomial data and b.csv has poisson data"),
        ((with_column(ARMS, "time", 1, 1, 2, 2),), {}, "b.csv has a follow-up time"),
        ((ARMS.replace("5,50", "55,50"),), {}, "In b.csv: Row 2 (G1, Placebo): 55 events in 50"),
        ((ARMS.replace(",r,", ",cured,"),), {}, "In b.csv: No column is recognised as an outcome"),
        ((ARMS.replace("A,", "X,").replace("Placebo", "Y"),), {}, "disconnected"),
        ((ARMS,), {"events": "cured"}, "--events: no file has a column 'cured'"),
        ((ARMS,), {"where": "year>1"}, "--where: no file has the column"),
        ((ARMS,), {"where": "study=G9"}, "is never 'G9'"),
        ((ARMS,), {"exclude": "G9"}, "there is no study 'G9'"),
        ((ARMS, SUMMARIES.replace("G1,B", "G1,Bee")), {}, "In c.csv: Row 2 (G1, Bee): no such arm"),
        ((ARMS, SUMMARIES.replace("G1", "g1")), {}, "differ only in spelling"),
        ((ARMS, SUMMARIES + "G1,B,55,70,8,0.4,0.3"), {}, "G1, B is in row 2 and 6"),
        ((with_column(ARMS, "age_mean", 1, 2, 3, 4), SUMMARIES), {}, "'age_mean' has other values"),
        ((with_column(ARMS, "mean age", 1, 2, 3, 4), SUMMARIES), {}, "could each hold age_mean"),
        ((ARMS, CONTRASTS.replace("lnOR", "diff")), {}, "nothing says what scale"),
        ((ARMS, CONTRASTS.replace("lnOR", "SMD")), {}, "of the measure smd"),
        ((ARMS, CONTRASTS, CONTRASTS.replace("lnOR", "lnRR").replace("C1", "C2")), {}, "measure of their contrasts"),
        ((with_column(ARMS, "class", "P", "IL 17", "IL-17", "IL 17"),), {}, "Classes 'IL 17' and 'IL-17'"),
    ],
)
def test_files_that_do_not_fit_together_are_refused(files, texts, options, said):
    with pytest.raises(DataError) as raised:
        pa.read(files(PATIENTS, *texts), **options)
    assert said in str(raised.value)


def test_an_analysis_file_finds_its_files_in_its_own_folder_and_tells_only_their_names(files, tmp_path):
    files(PATIENTS, ARMS, "age_mean,age_sd\n60,5\n")
    text = 'data = ["a.csv", "b.csv"]\npopulation = "c.csv"\n[[scenario]]\nname = "S"\npopulation = "c.csv"\n'
    (tmp_path / "analysis.toml").write_text(text + 'data = ["b.csv", "a.csv"]\n')
    analysis = read_analysis(tmp_path / "analysis.toml")
    assert pa.read(analysis.data).studies == ("P1", "G1", "G2")
    assert analysis.model.population.columns["age_mean"] == [60]
    assert analysis.to_dict()["population"] == "c.csv"
    assert analysis.to_dict()["scenario"] == [{"name": "S", "data": ["b.csv", "a.csv"], "population": "c.csv"}]


def test_check_counts_what_is_missing(files, capsys):
    paths = files(PATIENTS.replace(",50,", ",,"), ARMS, SUMMARIES.replace("61,8", ","))
    assert main(["check", *map(str, paths), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["studies_with_patient_rows"] == ["P1"]
    age, sex, _ = (list(row.values()) for row in found["patient_covariates"])
    assert age == ["age", "number", 1, 5, 1, 3, 1]
    assert sex == ["sex", "2 levels", 1, 5, 0, 4, 0]


@pytest.mark.parametrize("taken", ["a.csv", "b.csv", "c.csv"])
def test_no_output_replaces_any_input(files, tmp_path, capsys, taken):
    patients, arms, population = map(str, files(PATIENTS, ARMS, "age_mean,age_sd\n60,5\n"))
    assert main(["export", patients, arms, "--population", population, "--joint-draws", str(tmp_path / taken)]) == 2
    assert "is the input of this analysis" in capsys.readouterr().err


def test_the_reference_files_are_read_as_they_are(shared):
    folder = shared / "reference" / "data"
    psoriasis = [folder / f"plaque_psoriasis_{name}.csv" for name in ("ipd", "aggregate")]
    ordered = pa.read(psoriasis, categories="pasi_100,pasi_90_100,pasi_75_90,pasi_0_75", likelihood="ordered")
    assert (ordered.counts[:, :3].sum(axis=1) == pa.read(psoriasis).events).all()
    myeloma = pa.read([folder / f"ndmm_{name}.csv" for name in ("covariates", "aggregate", "ipd")])
    assert len(myeloma.patient_rows) == 4144
    assert np.isnan(myeloma.patient_rows.covariates["age"]).sum() == 2819
    assert not np.isnan(myeloma.covariates["male"]).any()
