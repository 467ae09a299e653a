"""Answers the calls of `ClientProcess`, until the study that started it ends."""

from dsrlm.utils.process import collect_garbage_seldom
from harness.utils.child import connect_to_parent


def main() -> None:
    collect_garbage_seldom()
    from harness.tracking.client.diagnosis import diagnose
    from harness.tracking.client.writer import Writer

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
