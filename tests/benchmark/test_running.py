import csv
import json
import signal
import subprocess
import sys
import time

import pytest
from synthetic import configure

from nnunet_ssl.benchmark.cases import Cases
from nnunet_ssl.benchmark.design import Design
from nnunet_ssl.benchmark.job import Job, run_steps
from nnunet_ssl.benchmark.local import run_locally


def rows(file):
    with open(file, encoding="utf-8-sig") as table:
        return list(csv.DictReader(table))


def test_every_arm_is_scored_on_the_same_cases_and_nothing_is_done_twice(raw, benchmark, in_process, tmp_path):
    benchmark("--no_plain", "--seeds", 1, 2, "-o", tmp_path / "report")
    scored = {(row["method"], row["seed"], row["case"]) for row in rows(tmp_path / "report/scores.csv")}
    assert scored == {(m, s, f"held{n}") for m in ("supervised control", "RAHP") for s in "12" for n in range(4)}
    records = [json.loads(file.read_text())["settings"] for file in tmp_path.glob("results/*/*/fold_all/ssl_run.json")]
    assert sorted(record["seed"] for record in records) == [1, 1, 2, 2]

    page = (tmp_path / "report/report.html").read_bytes()
    written = {file: file.stat().st_mtime_ns for file in (tmp_path / "results").rglob("*")}
    assert "4 finished earlier, 0 to do" in benchmark("--no_plain", "--seeds", 1, 2, "-o", tmp_path / "report")
    assert written == {file: file.stat().st_mtime_ns for file in (tmp_path / "results").rglob("*")}
    assert (tmp_path / "report/report.html").read_bytes() == page


def test_cross_validation_scores_each_case_once_by_the_fold_that_left_it_out(raw, benchmark, in_process, tmp_path):
    benchmark("--no_plain", "-tr", "nnUNetTrainerSupervised", "--on", "cv", "--seeds", 1, "-o", tmp_path / "report")
    folds = json.loads((tmp_path / "preprocessed" / raw.name / "splits_final.json").read_text())
    scored = [(int(row["fold"]), row["case"]) for row in rows(tmp_path / "report/scores.csv") if row["label"] == "core"]
    assert scored == [(index, case) for index, fold in enumerate(folds) for case in fold["val"]]


def test_a_requeued_job_does_not_train_a_finished_model_again(raw, capsys):
    design = Design(Cases("1", None, None), "nnUNetPlans", "2d", {})
    study = design.study([design.plain_arm("nnUNetPlans", None)], [1])
    design.configure(study.runs)
    training = Job.of(study, study.runs[0], "cpu").steps[:1]  # made before the checkpoint's format shows
    run_steps(training)
    run_steps(training)
    assert capsys.readouterr().out.count("$ nnUNetv2_train") == 1


def test_a_failed_job_keeps_its_cause_and_stops_no_other(raw):
    design = Design(Cases("1", None, None), "nnUNetPlans", "2d", {})
    runs = design.study(design.own_arms([]), [1, 2]).runs
    jobs = [
        Job(
            run,
            [
                (
                    [str(run.scores_file)],
                    ["nnUNetSSL_evaluate", *map(str, [raw / "labelsVal", masks, "-o", run.scores_file])],
                )
            ],
        )
        for run, masks in zip(runs, (raw / "labelsTr", raw / "labelsVal"), strict=True)
    ]
    ended = []
    run_locally(jobs, [{}], ended.append)
    assert [run.state for run in ended] == ["failed", "finished"]
    assert "has no prediction for 4 of the 4 cases" in runs[0].cause


@pytest.mark.slow
def test_the_whole_benchmark_goes_on_after_an_interruption_and_reports_a_failed_run(raw, benchmark, tmp_path):
    configure(checkpoint_seconds=0)
    configure(1, "2d", "--name", "cramped", memory_gb=0.01, unlabeled_batch=512)
    flags = ["-tr", "nnUNetTrainerRAHP:cramped", "--seeds", "1", "--epochs", "3", "-o", tmp_path / "report"]
    program = "from nnunet_ssl.commands.benchmark import main; main()"
    with subprocess.Popen([sys.executable, "-c", program, "-d", "1", "-c", "2d", "-device", "cpu", *flags]) as first:
        while first.poll() is None and not any(tmp_path.glob("results/*/*Plain*/fold_all/ssl_history.json")):
            time.sleep(0.05)
        first.send_signal(signal.SIGTERM)
    assert first.returncode == 130

    with pytest.raises(SystemExit, match="1 of 3 runs have no result"):
        benchmark(*flags)
    (log,) = tmp_path.glob("results/*/*Plain*/benchmark/*/log.txt")
    assert log.read_text().count("Epoch 0") == 1
    assert {row["method"] for row in rows(tmp_path / "report/scores.csv")} == {"plain nnU-Net", "supervised control"}
    assert "memory_gb is 0.01" in (tmp_path / "report/report.html").read_text()


@pytest.mark.slow
def test_a_training_saves_and_ends_when_the_benchmark_is_killed(raw, tmp_path):
    program = "from nnunet_ssl.commands.benchmark import main; main()"
    flags = ["-d", "1", "-c", "2d", "-device", "cpu", "--no_plain", "--minutes", "1"]
    with subprocess.Popen([sys.executable, "-c", program, *flags]) as killed:
        while killed.poll() is None and not any(tmp_path.glob("results/*/*/fold_all/ssl_history.json")):
            time.sleep(0.05)
        killed.kill()
    (log,) = tmp_path.glob("results/*/*/benchmark/*/log.txt")
    deadline = time.monotonic() + 30
    while "Terminated after step" not in log.read_text():
        assert time.monotonic() < deadline
        time.sleep(0.1)
