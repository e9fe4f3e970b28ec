"""Kills, signals, rivals, full disks and SLURM, with real processes. Forking spares the imports."""

import itertools
import json
import multiprocessing
import os
import signal
import socket
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from lightning.pytorch import Callback

from torch_stden import Forecaster
from torch_stden.cli import app
from torch_stden.errors import InputError
from torch_stden.forecasting.run_folder import RunFolder, SavedRun
from torch_stden.training.fitting import make_trainer
from torch_stden.training.recipe import Recipe

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks, and sends POSIX signals")
FIT = "fit flows.csv --out run --history 2 --horizon 2 --accelerator cpu"
JOB = {"SLURM_JOB_NAME": "fit", "SLURM_NNODES": "1", "SLURM_NODEID": "0", "SLURM_PROCID": "0"}


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Runs a function in a process of its own, which ends with the test."""
    monkeypatch.chdir(tmp_path)
    processes = []

    def work(function, *arguments):
        torch.set_num_threads(1)  # the parent's threads are gone
        function(*arguments)

    def start(*call):
        processes.append(multiprocessing.get_context("fork").Process(target=work, args=call))
        processes[-1].start()
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.join()


def status(process):
    process.join(120)
    return process.exitcode


def numbered_run(number, size=10):
    """A run in which every part holds its number."""
    marks = {"number": number}
    return SavedRun(marks, marks, np.full(size, number), pd.DataFrame([marks]), marks)


def numbers(run):
    parts = run.settings, run.tensors, run.metrics, run.history.iloc[0]
    return {int(run.flow[0]), *(int(part["number"]) for part in parts)}


def stden(line, log, **variables):
    os.environ.update(variables)
    sys.argv[1:], sys.stderr = line.split(), Path(log).open("w", buffering=1)  # noqa: SIM115
    app.main()


def start_endless_fit(start):
    flows = np.random.default_rng(0).poisson(20, (60, 2))
    times = pd.date_range("2024-03-04", periods=60, freq="h", name="time")
    pd.DataFrame(flows, times, ["a->b", "b->a"]).to_csv("flows.csv")
    Path("endless.yaml").write_text("epochs: 100000\npatience: 100000\n")
    process = start(stden, f"{FIT} --config endless.yaml", "first.log")
    while not Path("run/checkpoint.ckpt").exists():
        assert process.is_alive(), Path("first.log").read_text()
        time.sleep(0.01)
    return process


def test_a_thousand_loads_during_overwrites_are_each_one_whole_run(start):
    def overwrite():
        for number in itertools.count(1):
            folder.write(numbered_run(number))
            time.sleep(0.03)

    folder, seen = RunFolder("run"), set()
    folder.write(numbered_run(0))
    writer = start(overwrite)
    for loads in itertools.count(1):
        (number,) = numbers(folder.read())
        seen.add(number)
        assert writer.is_alive()
        if loads >= 1000 and len(seen) >= 20:
            break


def test_a_kill_before_any_file_operation_leaves_one_whole_run(start):
    def overwrite(folder, fatal):
        def watch(event, arguments):
            if event in ("open", "os.rename", "os.remove") and next(operations) == fatal:
                os.kill(os.getpid(), signal.SIGKILL)

        operations = itertools.count()
        sys.addaudithook(watch)
        folder.write(numbered_run(2))

    outcomes = []
    for fatal in itertools.count():
        folder = RunFolder(f"run{fatal}")
        folder.write(numbered_run(1))
        ended = status(start(overwrite, folder, fatal))
        (number,) = numbers(folder.read())
        outcomes.append(number)
        if folder.metrics.exists():
            assert json.loads(folder.metrics.read_text()) == {"number": number}
        folder.write(numbered_run(3))
        assert numbers(folder.read()) == {3} and len(list(folder.path.glob("[!.]*"))) == 5
        if ended != -signal.SIGKILL:
            break
    assert ended == 0 and outcomes == sorted(outcomes) and outcomes.count(2) > 2


@pytest.mark.parametrize("large", ["tensors", "flow"])
def test_a_full_disk_gets_a_plain_message_and_keeps_the_run(start, large):
    def overwrite():
        import resource

        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
        part = {"tensors": {"weights": torch.zeros(10_000)}, "flow": np.zeros(10_000)}[large]
        with pytest.raises(InputError, match="disk is not full"):
            folder.write(numbered_run(2)._replace(**{large: part}))

    folder = RunFolder("run")
    folder.write(numbered_run(1))
    before = set(folder.path.iterdir())
    assert status(start(overwrite)) == 0
    assert numbers(folder.read()) == {1} and set(folder.path.iterdir()) == before


@pytest.mark.parametrize(("stop", "expected"), [(signal.SIGTERM, 143), (signal.SIGINT, 130)])
def test_a_stopped_fit_fails_and_says_how_to_go_on(start, stop, expected):
    process = start_endless_fit(start)
    os.kill(process.pid, stop)
    assert status(process) == expected
    assert "--resume" in Path("first.log").read_text()
    assert [file.name for file in Path("run").glob("*.*") if file.name != ".lock"] == [
        "checkpoint.ckpt"
    ]


def test_sigterm_is_no_success_in_python_either(start, quick, data):
    class Terminate(Callback):
        def on_train_batch_end(self, *_):
            os.kill(os.getpid(), signal.SIGTERM)

    assert status(start(quick(callbacks=Terminate()).fit, data)) == 143


def test_a_second_fit_is_kept_out_until_the_first_is_dead(start):
    first = start_endless_fit(start)
    assert status(start(stden, f"{FIT} --epochs 1 --overwrite", "second.log")) == 2
    assert "Another fit" in Path("second.log").read_text()
    first.kill()
    first.join()
    assert status(start(stden, f"{FIT} --epochs 1 --overwrite", "third.log")) == 0


def test_slurm_does_not_resume_from_a_strangers_checkpoint(quick, data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("hpc_ckpt_1.ckpt").write_text("another job's")
    for name, value in (JOB | {"SLURM_NTASKS": "1", "SLURM_LOCALID": "0"}).items():
        monkeypatch.setenv(name, value)
    assert len(quick(limit_train_batches=1).fit(data).history) == 1
    assert os.environ["SLURM_JOB_NAME"] == "fit"


@pytest.mark.parametrize(
    "job", [{"SLURM_NTASKS": "1"}, {"SLURM_NTASKS": "4", "ENVIRONMENT": "BATCH"}]
)
def test_one_slurm_task_starts_the_processes_that_it_is_asked_for(job, monkeypatch):
    monkeypatch.setattr(os, "environ", {**os.environ, **JOB, **job})
    trainer = make_trainer(Recipe(), {"accelerator": "cpu", "devices": 2})
    assert trainer.world_size == 2
    assert not trainer.strategy.cluster_environment.creates_processes_externally


def test_two_slurm_tasks_train_together_and_one_writes(start, quick, data):
    def task(rank):
        os.environ.update(job, SLURM_PROCID=rank, SLURM_LOCALID=rank)
        with pytest.raises(InputError, match="2 tasks"):
            quick(devices=1).fit(data)
        forecaster = quick(limit_train_batches=2).fit(data, "run")
        assert forecaster.is_global_zero == (rank == "0")

    with socket.create_server(("127.0.0.1", 0)) as free:
        meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1])}
    job = JOB | meeting | {"SLURM_NTASKS": "2", "GLOO_SOCKET_IFNAME": "lo"}
    assert [status(process) for process in [start(task, "0"), start(task, "1")]] == [0, 0]
    assert Forecaster.load("run").training["processes"] == 2
