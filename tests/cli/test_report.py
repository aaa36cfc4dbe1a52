import json
import os
import subprocess
import sys

import numpy as np
import pytest

from latencyd.cli import main
from latencyd.recording.folders import data_folder, runs_folder
from tests.analysis.simulated_runs import saved
from tests.formats.captures import mangohud, presentmon_columns, table, truth


def report(capsys, *arguments, status=0):
    assert main(["report", *map(str, arguments)]) == status
    return capsys.readouterr()


def test_a_bare_report_opens_the_latest_run_and_tells_of_a_later_failure(capsys):
    note = data_folder() / "last-error.txt"
    note.parent.mkdir(parents=True)
    note.write_text("No window came.\x1b[2J")
    assert "No window came.\\x1b" in report(capsys, status=2).err
    for age, label in ((100, "old"), (200, "new")):
        os.utime(saved(runs_folder() / label, label=label) / "run.json", (age, age))
    printed = report(capsys, "--json")
    assert json.loads(printed.out)["label"] == "new"
    assert "latest measurement failed" in printed.err
    os.utime(note, (150, 150))
    assert report(capsys, "--json").err == ""


def test_a_bare_report_after_repeats_gives_all_of_them(capsys):
    for number in (1, 2):
        saved(runs_folder() / f"repeats/{number}", number)
    assert len(json.loads(report(capsys, "--json").out)["runs"]) == 2


def test_several_runs_give_a_row_for_each_label(tmp_path, capsys):
    for number in range(3):
        saved(tmp_path / f"a/{number}", number, label="stock", shift_ms=20)
        saved(tmp_path / f"b/{number}", number, label="[b]|<i>@x")
    saved(tmp_path / "c", label="stock", screen_source="copy")
    document = json.loads(report(capsys, tmp_path, "--json").out)
    rows = document["labels"]
    assert [(row["label"], len(row["runs"])) for row in rows] == [
        ("stock", 3),
        ("[b]|<i>@x", 3),
        ("stock", 1),
    ]
    medians = [run["latency"]["key"]["input_to_screen_ms"]["p50"] for run in document["runs"][:3]]
    assert rows[0]["figures"]["key ms"]["value"] == pytest.approx(np.mean(medians))
    assert "[b]|<i>@x" in report(capsys, tmp_path).out
    assert (
        "| \\[b\\]\\|\\<i\\>@\u200bx | virtual, 60 Hz | 3 |"
        in report(capsys, tmp_path, "--markdown").out
    )


@pytest.mark.parametrize(
    "text", [mangohud(np.full(300, 8.0)), table(presentmon_columns(truth(), "2.0"))], ids=len
)
def test_another_tools_file_is_shown_with_each_rule_for_lows(tmp_path, capsys, text):
    (tmp_path / "file").write_text(text)
    printed = report(capsys, tmp_path / "file", "--lows").out
    assert "mean time of the slowest" in printed.partition("Lows of")[0]
    assert "CapFrameX low integral" in printed


def test_a_log_is_read_without_the_slow_imports(tmp_path):
    (tmp_path / "log").write_text(mangohud(np.full(300, 8.0)))
    call = [sys.executable, "-X", "importtime", "-m", "latencyd", "report", "--json", "log"]
    imports = subprocess.run(call, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    names = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "pyarrow.csv" in names
    assert not names & {"pandas", "pyarrow.compute", "rich", "jinja2", "plotly"}


def test_writing_to_dev_stdout_keeps_the_log_that_it_goes_to(tmp_path):
    command = ["export", saved(tmp_path / "run"), "--output", "/dev/stdout"]
    with (tmp_path / "log").open("w") as log:
        print("earlier", file=log, flush=True)
        subprocess.run([sys.executable, "-m", "latencyd", *command], stdout=log, check=True)
    assert (tmp_path / "log").read_text().startswith("earlier\nframe,")
