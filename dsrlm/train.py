"""Trains and tests one config, without Ray. Run again, it goes on from its last checkpoint."""

import argparse
import json
from pathlib import Path

from dsrlm.config import Config
from dsrlm.errors import UserError, run_command
from dsrlm.files import read_mapping, sole_writer, write_atomically, write_files
from dsrlm.limits import check_fits
from dsrlm.settings import add_set_option, differences, dump_config, effective, flatten, parse_assignments, read_config
from dsrlm.tasks import get_task

CHECKPOINT = "checkpoint.safetensors"


def train(config: Config, out: Path) -> dict[str, float]:
    task = get_task(config.data.task)
    dataset, test_set = task.dataset(config.data), task.load_test(config.data)
    check_fits(config, dataset, test_set.rows)

    from rich.progress import Progress

    from dsrlm.training import folder
    from dsrlm.training.trainer import Trainer

    trainer = Trainer(config, dataset)
    with sole_writer(out):
        if (out / "config.yaml").exists():
            stored = flatten(read_mapping(out / "config.yaml"))
            if changes := differences(stored, {"version": stored.get("version"), **effective(trainer.config)}):
                raise UserError(f"{out} holds another training. Choose another --out.\n{changes}")
        elif any(file.name != ".lock" for file in out.iterdir()):
            raise UserError(f"{out} holds other files. Choose a new or empty --out.")

        if (out / "metrics.json").exists():
            if json.loads((out / "run.json").read_text())["data_checksum"] != dataset.checksum:
                raise UserError(f"{out} was trained on other data. Choose another --out.")
        else:
            write_atomically(out / "config.yaml", dump_config(trainer.config))
            if (out / CHECKPOINT).exists():
                trainer.restore((out / CHECKPOINT).read_bytes())
            with Progress(transient=True) as progress:
                bar = progress.add_task("Training", total=trainer.steps, completed=trainer.step)
                while not trainer.finished:
                    report = trainer.advance(lambda step: progress.update(bar, completed=step))
                    write_atomically(out / CHECKPOINT, trainer.checkpoint())
                    progress.print(f"step {report.step} of {trainer.steps}: val/accuracy {report.score:.4f}")
            files = folder.export(trainer)
            write_files(out, files | folder.test(trainer.model, test_set, files))
        (out / CHECKPOINT).unlink(missing_ok=True)
    return dict(json.loads((out / "metrics.json").read_text()))


def main() -> None:
    parser = Parser("dsrlm.train", __doc__)
    parser.add_argument("config", type=user_path, help="a YAML file of trainer settings")
    parser.add_argument("--out", type=user_path, required=True, help="the training's folder")
    parser.add_set_option()
    parser.add_code_option()
    arguments = parser.parse_args()

    from dsrlm.settings import parse_assignments, read_config

    config = read_config(arguments.config, parse_assignments(arguments.set))

    from dsrlm.training.single import train

    for name, value in train(config, arguments.out, arguments.accept_changed_code).items():
        if name == "val/accuracy" or name.startswith("test/"):
            print(f"{name:<24}{value:.4f}")
    print(f"The training is in {arguments.out}")


if __name__ == "__main__":
    run_command(main)
