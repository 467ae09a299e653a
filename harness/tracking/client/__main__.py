"""Answers the calls of `ClientProcess`, until the study that started it ends."""

from harness.tracking.client.diagnosis import diagnose
from harness.tracking.client.writer import Writer
from harness.utils.child import connect_to_parent


def main() -> None:
    study, writer = connect_to_parent(), Writer()
    while True:
        method, arguments = study.receive()
        try:
            answer = getattr(writer, method)(*arguments)
        except Exception as error:
            answer = diagnose(error)
        study.send(answer)


if __name__ == "__main__":
    main()
