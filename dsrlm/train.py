"""Trains and tests one config, without Ray. Run again, it goes on from its last checkpoint."""

import dsrlm
from dsrlm.utils.command import Parser, run_command, user_path


def main() -> None:
    parser = Parser("dsrlm.train", __doc__)
    parser.add_argument("config", type=user_path, help="a YAML file of trainer settings")
    parser.add_argument("--out", type=user_path, required=True, help="the training's folder")
    parser.add_set_option()
    parser.add_code_option()
    arguments = parser.parse_args()

    from dsrlm.config.settings import parse_assignments

    settings = parse_assignments(arguments.set)
    model = dsrlm.fit(
        arguments.config, arguments.out, settings=settings, accept_changed_code=arguments.accept_changed_code
    )
    for name, value in model.metrics.items():
        if name == "val/accuracy" or name.startswith("test/"):
            print(f"{name:<30}{value:.4f}" if "accuracy" in name else f"{name:<30}{value:g}")
    print(f"The training is in {arguments.out}")


if __name__ == "__main__":
    run_command(main)
