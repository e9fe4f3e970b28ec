"""The processes that ``torchrun`` or SLURM's ``srun`` has started, as settings of a trainer."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from lightning.pytorch.plugins.environments import ClusterEnvironment, SLURMEnvironment

from ..errors import InputError, option

_SHELLS = "bash", "interactive"  # the names that SLURM gives to interactive jobs


def launcher_settings(options: dict[str, Any]) -> dict[str, Any]:
    """``options`` with the devices, nodes and plugins that the launcher implies."""
    env = os.environ
    if "GROUP_RANK" in env:  # torchrun, inside a SLURM job too
        devices = int(env.get("LOCAL_WORLD_SIZE", 1))
        return {"devices": devices, "num_nodes": int(env["WORLD_SIZE"]) // devices, **options}
    if (tasks := _srun_tasks()) == 1:
        return {"devices": 1, **options}
    nodes = int(env.get("SLURM_NNODES", 1))
    if nodes > 1 and "SLURM_NTASKS_PER_NODE" not in env:
        raise InputError("Each machine must run as many tasks. Give SLURM --ntasks-per-node.")
    started = {"devices": tasks // nodes, "num_nodes": nodes}
    for name, count in started.items():
        if isinstance(given := options.get(name), int) and given not in (count, -1):
            raise InputError(
                f"srun has started {tasks} tasks on {nodes} machines, which does not fit "
                f"{option(name, given)}. Leave it out."
            )
    plugins = as_list(options.get("plugins"))
    if not any(isinstance(plugin, ClusterEnvironment) for plugin in plugins):
        with _variable("SLURM_NTASKS_PER_NODE", str(tasks // nodes)):
            plugins.append(SLURMEnvironment(auto_requeue=False))
    return {**started, **options, "plugins": plugins}


def slurm_undetected() -> AbstractContextManager[None]:
    """Turns off Lightning's own handling of SLURM, by the job name that it documents for this.

    It would resume from any ``hpc_ckpt_*.ckpt`` in the working directory, and start no processes.
    """
    return _variable("SLURM_JOB_NAME", "interactive")


def as_list(value: Any) -> list[Any]:
    """Lightning takes one callback or plugin, several or none."""
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


def _srun_tasks() -> int:
    """A batch script or an interactive shell is one process, however many tasks its job has."""
    env = os.environ
    is_script = env.get("ENVIRONMENT") == "BATCH" and "SLURM_STEP_ID" not in env
    if is_script or "SLURM_PROCID" not in env or SLURMEnvironment.job_name() in _SHELLS:
        return 1
    return int(env.get("SLURM_NTASKS", 1))


@contextmanager
def _variable(name: str, value: str) -> Iterator[None]:
    before, os.environ[name] = os.environ.get(name), value
    try:
        yield
    finally:
        if before is None:
            del os.environ[name]
        else:
            os.environ[name] = before
