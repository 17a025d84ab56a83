import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.samples import jobpack

PAGE = Path(__file__).parents[2] / "docs" / "savings.md"
NODE = "--node=cpu=4,memory=16Gi"
# The third job keeps the second node up, unless it is packed beside the first.
HISTORY = "start,duration,cpu,memory\n0,7200,1,4Gi\n0,1800,4,4Gi\n1805,3595,1,4Gi\n"
INSTANT = ["--boot=0", "--idle=30m"]


def estimate(*options, history=HISTORY):
    return jobpack("estimate", "-", NODE, *options, stdin=history)


def test_the_report_has_the_figures_worked_out_by_hand():
    report = json.loads(estimate(*INSTANT, "--price=2", "-o", "json").stdout)
    assert report["nodeHours"] == {"default": 4.5, "binpack": 3.5, "floor": 3.5}
    assert report["cost"] == {"default": 9, "binpack": 7, "floor": 7}
    assert report["peakNodes"] == {"default": 2, "binpack": 2, "floor": 2}
    assert report["utilisationPercent"]["cpu"]["binpack"] == pytest.approx(100 * 1.25 / 3.5, 1e-3)
    assert report["saving"] == {"nodeHours": 1, "percent": 22.222, "cost": 2}
    assert report["assumptions"]["idleSeconds"] == 1800


def test_the_text_gives_the_saving_beside_its_assumptions():
    text = estimate(*INSTANT, "--price=2").stdout
    assert "saves 1.0 node-hours (22.2%), worth 2.00, and adds 0.0 s to the mean wait" in text
    assert "removed after 1800 s" in text


def test_the_wait_that_packing_adds_is_reported():
    # Packing let the second node go, so the last job waits for a new one.
    late = HISTORY.replace("1805", "1895") + "5600,60,4,4Gi\n"
    report = json.loads(estimate("-o", "json", history=late).stdout)
    assert report["meanWaitSeconds"] == {"default": 45, "binpack": 67.5, "added": 22.5}


def test_all_three_pay_for_the_minimum_nodes_equally_long():
    report = json.loads(estimate("--min-nodes=3", "-o", "json").stdout)
    assert report["nodeHours"] == {"default": 6, "binpack": 6, "floor": 6}


def test_the_text_names_the_first_unusable_rows_and_json_names_all():
    history = HISTORY + "0,5,9,1Gi\n" * 7
    text = estimate(history=history).stdout
    assert "Left out 7 rows, larger than a node: line 5, line 6," in text
    assert "line 9 and 2 more" in text
    report = json.loads(estimate("-o", "json", history=history).stdout)
    assert report["leftOut"] == {"larger than a node": [f"line {n}" for n in range(5, 12)]}


def test_a_job_name_cannot_steer_the_terminal():
    ran = {"started_at": "2026-03-01T10:00:00Z", "finished_at": "2026-03-01T10:05:00Z"}
    history = json.dumps([ran, {"id": 2, "name": "\x1b[2J[red]", "started_at": None}])
    assert "never started: \\x1b[2J[red] #2" in estimate(history=history).stdout


def test_the_csv_example_in_the_docs_is_read_whole():
    example = PAGE.read_text().split("```csv\n")[1].split("```")[0]
    report = json.loads(estimate("-o", "json", history=example).stdout)
    assert (report["jobs"], report["jobsWithAssumedSize"], report["leftOut"]) == (2, 0, {})


def test_the_docs_show_what_the_sample_prints_in_any_process():
    page = PAGE.read_text()
    command, printed = re.search(
        r"\$ jobpack (estimate --sample.*?)\n(.*?)```", page, re.S
    ).groups()
    result = subprocess.run(
        [sys.executable, "-m", "webhook", *command.split()],
        env={**os.environ, "PYTHONHASHSEED": "random", "COLUMNS": "100"},
        capture_output=True,
        text=True,
    )
    assert [line.rstrip() for line in result.stdout.splitlines()] == printed.splitlines()
    assert "synthetic" in printed
    assert result.stderr == ""


def test_a_terminal_gets_progress_apart_from_the_report(monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    result = estimate("-o", "json")
    assert "Default scheduler" in result.stderr
    assert json.loads(result.stdout)["jobs"] == 3


@pytest.mark.parametrize(
    ("history", "label"), [(HISTORY, "Hours since"), (HISTORY + "300000,1,1,1Gi", "busiest 24")]
)
def test_the_plot_has_all_three_lines_with_their_totals(tmp_path, history, label):
    result = estimate("--plot", tmp_path / "nodes.svg", "-o", "json", history=history)
    drawing = (tmp_path / "nodes.svg").read_text()
    hours = json.loads(result.stdout)["nodeHours"].values()
    for name, total in zip(["Default scheduler", "jobpack", "Floor"], hours, strict=True):
        assert f"{name}: {total:.1f} node-hours" in drawing
    assert label in drawing


def test_a_plot_without_matplotlib_names_the_extra(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    result = estimate("--plot", tmp_path / "nodes.png")
    assert result.exit_code == 2
    assert "jobpack[plot]" in result.stderr


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--node=16", "not a size such as"),
        ("--node=cpu=16,memory=64", "needs a unit"),
        ("--job=cpu=0,memory=1Gi", "above 0"),
        ("--idle=soon", "not a duration"),
        ("--boot=-1", "not between"),
        ("--price=nan", "not a price"),
        ("--price=$2", "not a price"),
        ("--sample", "either TRACE or --sample"),
        ("--plot=nodes.doc", ".png, .svg or .pdf"),
        ("--plot=missing/nodes.png", "No such file"),
        ("--node=cpu=100m,memory=1Gi", "no usable jobs; larger than a node: 3"),
    ],
)
def test_a_bad_option_exits_2_with_the_cause(option, cause):
    result = estimate(option)
    assert result.exit_code == 2
    assert cause in result.stderr
