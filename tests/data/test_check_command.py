import json
from importlib.resources import files

from polyarm.cli.main import main

EXAMPLES = files("polyarm.examples")


def test_check_describes_a_file(capsys):
    assert main(["check", str(EXAMPLES / "smoking.csv")]) == 0
    printed = capsys.readouterr().out
    assert all(said in printed for said in ("24 studies, 4 treatments", "Columns: study", "2 multi-arm studies"))


def test_check_compares_with_an_analysis_file(tmp_path, capsys):
    (tmp_path / "long.csv").write_text("study,trt,dead,n\nS,A,1,9\nS,B,2,9\n")
    (tmp_path / "bugs.txt").write_text("t[,1] t[,2] r[,1] r[,2] n[,1] n[,2]\n1 2 1 7 9 9 # S\nEND\n")
    (tmp_path / "bugs.toml").write_text('data = "bugs.txt"\nmerge = "1=A,2=B"\n')
    command = ["check", str(tmp_path / "long.csv"), "--events", "dead", "--against", str(tmp_path / "bugs.toml")]
    assert main([*command, "--json"]) == 0
    expected = {"study": "S", "treatment": "B", "column": "events", "value": 2, "other": 7}
    assert json.loads(capsys.readouterr().out)["differences"] == [expected]
    assert main(command) == 0
    assert capsys.readouterr().out.splitlines()[-1].split() == ["S", "B", "events", "2", "7"]


def test_a_fault_in_the_other_file_names_it(tmp_path, capsys):
    (tmp_path / "appendix.csv").write_text((EXAMPLES / "myeloma.csv").read_text() + "GMY302,Dex,114,10,19,95\n")
    command = ["check", str(EXAMPLES / "myeloma.csv"), "--categories", "complete,partial,less_than_partial"]
    assert main([*command, "--against", str(tmp_path / "appendix.csv")]) == 2
    assert capsys.readouterr().err.startswith("polyarm: In appendix.csv: Row 36 (GMY302, Dex)")
