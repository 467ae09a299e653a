"""Shows how far a study or a training is, from any shell that sees its folder. It changes nothing there."""

import json

from dsrlm.utils.command import Parser, run_command, user_path


def main() -> None:
    parser = Parser("harness.status", __doc__)
    parser.add_argument("folder", type=user_path, help="the folder of a study, or of a single training")
    parser.add_argument("--json", action="store_true", help="print one JSON object, for scripts")
    arguments = parser.parse_args()

    from harness.monitor.reading import read_status

    status = read_status(arguments.folder)
    print(json.dumps(status.model_dump(mode="json"), indent=1) if arguments.json else status)


if __name__ == "__main__":
    run_command(main)
