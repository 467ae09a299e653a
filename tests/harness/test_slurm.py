"""The batch script's decisions, with a command that signals it as SLURM would, and a fake scontrol."""

import os
import subprocess

import pytest

from tests.helpers import ROOT

# It takes a while to stop, as a study does.
STUDY = """
trap 'trap "" TERM; {while_stopping}; sleep 0.1; echo stopped; exit {code}' TERM
kill -{signal} $PPID
for _ in $(seq 600); do sleep 0.05; done
"""


def stops(signal, code=130, while_stopping=":"):
    return STUDY.format(signal=signal, code=code, while_stopping=while_stopping)


CASES = {
    "finished": ("exit 0", 0, 0, "", False),
    "error": ("exit 2", 0, 2, "", False),
    "interrupted by someone else": ("exit 130", 0, 130, "", False),
    "time limit": (stops("USR1"), 19, 130, "stopped", True),
    "time limit as it starts": ("kill -USR1 $PPID; exec sleep 30", 0, 143, "", True),
    "time limit once too often": (stops("USR1"), 20, 130, "Not finished after 20 requeues", False),
    "finished at the time limit": (stops("USR1", code=0), 0, 0, "stopped", False),
    "error at the time limit": (stops("USR1", code=2), 0, 2, "stopped", False),
    "scancel": (stops("TERM"), 0, 130, "stopped", False),
    "scancel at the time limit": (stops("USR1", while_stopping="kill -TERM $PPID"), 0, 130, "stopped", False),
}


@pytest.mark.parametrize("case", CASES)
def test_only_the_time_limit_requeues_and_the_exit_code_is_the_studys(tmp_path, case):
    study, restarts, code, said, requeued = CASES[case]
    (tmp_path / "scontrol").write_text('#!/bin/sh\necho scontrol "$@"\n')
    (tmp_path / "scontrol").chmod(0o755)
    job = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "SLURM_JOB_ID": "7", "SLURM_RESTART_COUNT": str(restarts)}
    command = [ROOT / "examples/slurm/sweep.sbatch", "bash", "-c", study]
    result = subprocess.run(command, env=job, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=60)
    assert result.returncode == code
    assert said in result.stdout
    assert result.stdout.endswith("scontrol requeue 7\n") if requeued else "scontrol" not in result.stdout
