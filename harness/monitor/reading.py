"""The status of any folder of ours. It takes no lock and writes nothing."""

from pathlib import Path
from typing import get_args

from dsrlm.training.integrity import read_metrics, read_run
from dsrlm.training.progress import SCORE
from dsrlm.training.watch import Position
from dsrlm.utils.errors import UserError
from dsrlm.utils.heartbeat import Beat, last_beat
from dsrlm.utils.progress_lines import TimeLeft
from harness.monitor.summary import summarise
from harness.monitor.types import JobState, JobStatus, Leader, Status
from harness.record.artifacts import effects_folder_of
from harness.record.storage import Record
from harness.spec.schema import BASE


def read_status(folder: Path) -> Status:
    if not folder.is_dir():
        raise UserError(f"there is no folder {folder}. Name the folder of a study or a training.")
    beat = last_beat(folder)
    if Record.exists(folder):
        status = _of_study(folder, beat)
    elif beat or (folder / "run.json").is_file() or (folder / "checkpoint.safetensors").is_file():
        beat = None if read_metrics(folder) else beat  # a kill after the last file leaves one behind
        status = _of_training(folder, beat)
    else:
        near = [other for other in (*sorted(folder.glob("*/")), *folder.parents) if Record.exists(other)]
        advice = f"Did you mean {near[0]}?" if near else "A study makes its record once it has checked its plan."
        raise UserError(f"{folder} holds no study and no training. {advice}")

    if beat:
        about = {"state": beat.state, "error": beat.error or None, "host": beat.host, "updated": beat.at}
        status = status.model_copy(update=about)
    if status.state != "running":
        status = status.with_time_left(TimeLeft(0, "about") if status.state == "finished" else None)
        status.stage = None
    if status.kind == "sweep" and status.state == "finished" and status.leader:
        effects = effects_folder_of(folder, status.leader.number or 0)
        status.effects = read_status(effects) if Record.exists(effects) else None
    return status


def _of_study(folder: Path, beat: Beat | None) -> Status:
    if beat and beat.state == "running":
        return Status.model_validate(beat.content)
    # With no driver at work, the record holds still, and is ahead of a killed driver's last beat.
    record = Record(folder, locking=False)
    if beat and beat.content["total"] is not None:
        to_come = max(0, beat.content["total"] - len(record.trainings()))
    else:
        to_come = 0 if record.metadata.concluded else None
    status = summarise(record, to_come, running={}, waiting=())
    status.state = "finished" if record.metadata.concluded else "unfinished"
    return status


def _of_training(folder: Path, beat: Beat | None) -> Status:
    metrics = read_metrics(folder)
    position = Position(**beat.content) if beat else Position(score=metrics.get(SCORE))
    state: JobState = "complete" if metrics else "waiting"
    if beat and beat.state in ("running", "failed"):
        state = beat.state
    seed = read_run(folder).get("settings", {}).get("train.seed", 0)
    about = {"name": f"seed {seed}", "arm": BASE, "number": seed, "score": position.score}
    progress = position.step / position.steps if position.steps else 0
    status = Status(
        name=folder.resolve().name,
        kind="training",
        state="finished" if metrics else "unfinished",
        stage=position.stage,
        done=int(state in ("complete", "failed")),
        total=1,
        counts={name: int(name == state) for name in get_args(JobState)},
        to_come=0,
        jobs=[] if state == "complete" else [JobStatus(kind="seed", state=state, progress=progress, **about)],
        leader=None if position.score is None else Leader(trainings=1, complete=bool(metrics), settings={}, **about),
    )
    return status.with_time_left(TimeLeft(*position.left) if position.left else None)
