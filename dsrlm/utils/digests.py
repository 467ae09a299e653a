"""Short hashes of values and files, and of the code that trains."""

import functools
import hashlib
import importlib.metadata
from collections.abc import Iterable
from pathlib import Path

Code = dict[str, str]  # a digest for each source file, and a version for each library

LIBRARIES = ("torch", "transformers")
NOT_TRAINING = ("predict.py", "reason.py", "reasoner/cases.py", "utils/command.py", "utils/redaction.py")


def digest(items: Iterable[object]) -> str:
    hashed = hashlib.sha256()
    for item in items:
        hashed.update(ascii(item).encode())
    return hashed.hexdigest()[:16]


def of_file(path: Path) -> str:
    status = path.stat()
    return _read_file(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


def read_code() -> Code:
    """Our code that trains, as it now stands on disk."""
    package = Path(__file__).parents[1]
    files = [file for file in sorted(package.rglob("[!.]*.py")) if str(file.relative_to(package)) not in NOT_TRAINING]
    code = {file.relative_to(package.parent).as_posix(): digest(file.read_bytes().splitlines()) for file in files}
    # The part after + only tells a CPU's build from a GPU's.
    return code | {name: importlib.metadata.version(name).partition("+")[0] for name in LIBRARIES}


# As this process first saw it. What it has imported stays the same when the files are edited.
running_code = functools.cache(read_code)


def code_id(code: Code) -> str:
    return digest(sorted(code.items()))[:8]


def code_changes(before: Code, after: Code) -> str:
    if not before:
        return "the earlier release did not record its files"
    changed = [name for name in {**before, **after} if before.get(name) != after.get(name)]
    named = [f"{name} {before[name]} -> {after[name]}" if name in LIBRARIES else name for name in changed]
    return "changed: " + ", ".join(named)


@functools.lru_cache(maxsize=256)
def _read_file(path: Path, _status: object) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
