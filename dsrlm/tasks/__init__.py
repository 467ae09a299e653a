"""The tasks by name. Nothing under here imports torch, so that a dry run is quick."""

import importlib

from dsrlm.tasks.base import Task
from dsrlm.utils.errors import UserError, suggest

TASKS = {
    "clutrr": "dsrlm.tasks.clutrr.task",
    "dbpedia": "dsrlm.tasks.dbpedia.task",
    "custom": "dsrlm.tasks.custom",
}


def get_task(name: str) -> Task:
    if name not in TASKS:
        raise UserError(f"data.task is {name!r}, which is not a task. {suggest(name, TASKS)}")
    task: Task = importlib.import_module(TASKS[name]).TASK
    return task
