"""What runs are called: a key that stays with a training, and a name that says what differs in it."""

from collections.abc import Iterable, Mapping

from dsrlm.utils.redaction import redact
from harness.record.storage import Record, folder_name
from harness.record.types import Job, Metadata
from harness.spec.grid import written

WITH_ARMS = ("ablation", "effects")  # the kinds of study in which each arm has a run
LONGEST_STUDY, LONGEST_ARM, LONGEST_VALUES = 60, 120, 90  # in characters


def arm_key(study: Metadata, arm: str) -> str:
    return f"arm/{_lasting_name(study, arm)}"


def job_key(study: Metadata, job: Job) -> str:
    return job.key if job.kind == "reference" else job.changed(arm=_lasting_name(study, job.arm)).key


def published_key(name: str) -> str:
    return f"published/{name}"


def _lasting_name(study: Metadata, arm: str) -> str:
    """A grid that grows may pass an arm's name to another arm, but never its folder."""
    if folder := study.arms[arm].folder:
        return folder
    return folder_name(arm) if any(other.folder == arm for other in study.arms.values()) else arm


def study_name(record: Record) -> str:
    """Studies in one experiment often share their spec's name, but seldom their folder's."""
    name, folder = record.metadata.name, record.folder.name
    return cut(name if name == folder else f"{name}, in {folder}", LONGEST_STUDY)


def arm_name(arm: str) -> str:
    return cut(arm, LONGEST_ARM)


def published_name(name: str) -> str:
    return f"{name} (published)"


def job_name(study: Metadata, job: Job, is_winner: bool) -> str:
    """Such as `trial-3 (winner) w2=0.1 lm_lr=0.0002`, or `no anchor seed-1`."""
    if job.kind == "reference":
        return job.arm
    words = [arm_name(job.arm)] if study.kind in WITH_ARMS else []
    if job.of_trial is not None:
        words.append(f"trial-{job.of_trial}")
    words.append(f"{job.kind}-{job.number}")
    if is_winner:
        words.append("(winner)")
    if job.kind == "trial":
        words += _searched_values(job.params)
    return " ".join(words)


def _searched_values(params: Mapping[str, object]) -> list[str]:
    """Those that fit, each of them whole."""
    keys = short_keys(params)
    words: list[str] = []
    for key, value in params.items():
        word = f"{keys[key]}={short_value(value)}"
        if len(" ".join([*words, word])) > LONGEST_VALUES:
            return [*words, "…"]
        words.append(word)
    return words


def short_keys(keys: Iterable[str]) -> dict[str, str]:
    """Each setting without its section, unless another would then be called the same."""
    last_parts = {key: key.rpartition(".")[2] for key in keys}
    taken = list(last_parts.values())
    return {key: part if taken.count(part) == 1 else key for key, part in last_parts.items()}


def short_value(value: object) -> str:
    """A searched value. The run's params have it in full."""
    if isinstance(value, float) and len(repr(value)) > 7:
        return f"{value:.3g}"
    if isinstance(value, str):
        return cut(redact(value).rstrip("/").rpartition("/")[2], 30)
    return written(value)


def cut(text: str, length: int) -> str:
    """In the middle, as like names differ at either end."""
    if len(text) <= length:
        return text
    text, half = redact(text), (length - 1) // 2  # a secret that was cut in two would not be found
    return f"{text[:half]}…{text[-half:]}"
