"""The benchmark's cases run and agree with NumPy, and its reports say what the figures do."""

import dataclasses
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from test_runtime import python

import clarray
from benchmarks import chart, figures, programs, running
from benchmarks.cases import CASES
from benchmarks.figures import Figure, Setup
from benchmarks.libraries import Reference, library

SETUP = Setup(500, is_gpu=False, peer="numpy", ways=("clarray", "numpy", "method"))


def test_every_case_of_the_sweep_agrees_with_numpy():
    setup = dataclasses.replace(SETUP, ways=("clarray",))
    sweep = running.part("sweep")
    found = [figure for name in CASES for figure in sweep.measure(name, setup)]
    assert [figure.name for figure in found if not figure.fault] == list(CASES)


def test_a_wrong_result_is_a_fault():
    values = np.arange(100_000, dtype="f4")
    reference = Reference(library("numpy"), lambda xp, a: a, [values])

    def fault(result):
        return reference.fault(library("clarray").samples(clarray.asarray(result)))

    assert fault(values) == ""
    assert fault(np.append(values[:-1], np.float32(0))) == "values differ"
    assert fault(values[1:]).startswith("shapes differ")


def test_a_case_that_fails_or_hangs_costs_only_itself():
    runner, hurried = running.Runner(timeout=60), running.Runner(timeout=1e-4)
    (failed,) = runner.run(running.Job("sweep", "no such case", SETUP))
    after = runner.run(running.Job("sweep", next(iter(CASES)), SETUP))
    (late,) = hurried.run(running.Job("startup", "import clarray", SETUP))
    runner.close()
    hurried.close()
    assert "KeyError" in failed.fault
    assert [figure.fault for figure in after] == [""] * 3
    assert late.fault.startswith("crashed, or took")


def test_rows_are_printed_worst_first(capsys):
    rows = [
        Figure("t", "fast", 2, at_least=1),
        Figure("t", "heavy", 3, at_most=1),
        Figure("t", "slow", 0.5, at_least=1),
        Figure("t", "wrong", 9, at_least=1, fault="values differ"),
    ]
    figures.print_tables(rows, 2)
    title, *lines = capsys.readouterr().out.strip().splitlines()
    assert title == "t: 4 rows, 1 met, 2 missed, 1 faults"
    assert [line.split()[2:4] for line in lines] == [
        ["FAULT", "wrong"],
        ["MISSED", "heavy"],
        ["MISSED", "slow"],
    ]


def test_the_command_saves_figures_and_draws_them(tmp_path, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[1])
    saved, picture = tmp_path / "run.json", tmp_path / "speed.svg"
    choice = ["programs", "--only", "softmax", "--sizes", "100k", "--no-jax"]
    done = python("-m", "benchmarks", *choice, "--save", saved, "--chart", picture)
    assert done.returncode == 0, done.stderr
    machine, found = figures.load(saved)
    assert (found[0].table, found[0].name) == (programs.SPEED + ", 100k", "softmax")
    assert "softmax" in picture.read_text("utf-8")
    drawn = chart.draw([(machine | {"device": "<R&D> (driver)"}, found)])
    assert "<R&D>" in ElementTree.fromstring(drawn).itertext()
    with pytest.raises(ValueError, match="programs"):
        chart.draw([(machine, [])])
