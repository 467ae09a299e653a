"""Which revision of a Hugging Face model a name stands for. A call keeps to one, whatever the hub does meanwhile."""

from pathlib import Path

from dsrlm.utils.digests import digest, of_file
from dsrlm.utils.errors import UserError
from dsrlm.utils.process import on_new_call

REVISION = "revision "
WEIGHT_SUFFIXES = (".safetensors", ".bin", ".pt", ".h5", ".msgpack", ".onnx", ".ot", ".index.json")

_revisions: dict[str, str] = {}
on_new_call.append(_revisions.clear)


class HubUnreachable(UserError):
    """The name may be right, but it is not in the local cache and the hub did not answer."""


def repository(name: str) -> str:
    """A name may end in @ and a commit, branch or tag."""
    return name.partition("@")[0]


def revision(key: str, name: str) -> str:
    """The commit. `key` is the setting that names the model."""
    if name not in _revisions:
        _revisions[name] = _look_up(key, name)
    return _revisions[name]


def of_model(key: str, name: str) -> str:
    """A hub model's commit. Of a folder: its config and tokenizer, then a hyphen, then its weights."""
    if not Path(name).is_dir():
        return REVISION + revision(key, name)
    files = [f for f in sorted(Path(name).iterdir()) if f.is_file() and f.suffix != ".md" and f.name[0] != "."]
    weights = [file for file in files if file.name.endswith(WEIGHT_SUFFIXES)]
    reading = [file for file in files if file not in weights]
    return "-".join(digest((file.name, of_file(file)) for file in group) for group in (reading, weights))


def pin(name: str, commit: str) -> None:
    _revisions[name] = commit


def _look_up(key: str, name: str) -> str:
    from huggingface_hub import errors, hf_hub_download

    asked = name.partition("@")[2] or None
    try:
        config = hf_hub_download(repository(name), "config.json", revision=asked, local_files_only=not _answers(name))
    except errors.LocalEntryNotFoundError:
        raise HubUnreachable(
            f"{key}: cannot load {name!r}: it is no folder, it is not in the Hugging Face cache, "
            "and the hub cannot be reached or does not give it."
        ) from None
    except (errors.HfHubHTTPError, ValueError) as error:
        raise UserError(
            f"{key}: cannot load {name!r}. Give a Hugging Face name or a folder. ({str(error).splitlines()[0]})"
        ) from None
    return Path(config).parent.name  # the cache keeps each commit in a folder of that name


def _answers(name: str) -> bool:
    """Asks once, where a download would retry for half a minute on a machine with no network."""
    from huggingface_hub import errors, get_hf_file_metadata, hf_hub_url

    try:
        get_hf_file_metadata(hf_hub_url(repository(name), "config.json"))
    except Exception as error:  # its HTTP library's own, among others
        return isinstance(error, errors.HfHubHTTPError)
    return True
