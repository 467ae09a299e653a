"""Finding CLUTRR's files: by a split's id, in a zip, or in a folder."""

import hashlib
import http.client
import os
import re
import urllib.request
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

from dsrlm.tasks.listing import File, list_folder, list_zip, not_read, refuse_strays, unread_rows
from dsrlm.utils.errors import UserError
from dsrlm.utils.files import cache_folder, decode, parse_json, write_atomically

ADDRESS = "https://raw.githubusercontent.com/uclnlp/ctp/8cd7e639024f2aa28bdae4783e940cad784580ae/data/clutrr-emnlp"
CHECKSUMS = {
    "089907f8": "6b1ca22a4a48710124f15c848494db3c355373f931a6d4e09fea10b5cb569334",
    "06b8f2a1": "9350c52ffa32d91d87e6b30123421e4b82ebb2cd819181d3333bdde2b07dbb90",
    "db9b8f04": "52571c7feb2dc628d6cd56cc9e03f2572d343fdccbbc5c7301caa02f12f1b7bd",
    "7c5b0e70": "b6af690adf4b372ce432e95caef4dc6765a8832b559abaaabf14aeb531497574",
    "523348e6": "5c2d34392f9f7e97969dfefd9989a8425a66e40cbc0dce577498fe51a00bdba4",
    "d83ecc3e": "4166679e629a044105167d960908e6a9d6bc37db26e59479a42be0b2da501b19",
}
MAX_BYTES = 256 << 20
FILE_NAME = re.compile(r"(?:.*[_-])?(train|validation|valid|val|dev|test)\.(?:csv|tsv|jsonl)")
GENERATOR_NAME = re.compile(r"[\d.,]+_(?:train|test)\.csv")
KEYS = re.compile(r"(?=.*story_edges)(?=.*task_name)|.*named_edges")


@dataclass(frozen=True)
class Source:
    """The content of one split's files, and what the user should know of the folder."""

    contents: dict[Path, bytes]
    listed: bool  # whether the generator's own list of files vouches that none is missing
    notes: list[str]


def read_source(location: str, split: str) -> Source:
    path = download(location) if location in CHECKSUMS else Path(location)
    if path.is_dir():
        return _read(path, list_folder(path), split)
    if not path.exists():
        raise UserError(
            f"data.path: there is no {path}. Give a zip, a folder, generated, or one of: {', '.join(CHECKSUMS)}."
        )
    try:
        with zipfile.ZipFile(path) as archive:
            return _read(path, list_zip(archive, path), split)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise UserError(f"data.path: {path} is neither a folder nor a readable zip ({error})") from None


def role(path: Path) -> str | None:
    """What a file's name says that it holds: train, validation or test."""
    match = FILE_NAME.fullmatch(path.name.lower())
    if not match:
        return None
    return match[1] if match[1] in ("train", "test") else "validation"


def download(split_id: str) -> Path:
    path = cache_folder() / f"data_{split_id}.zip"
    address = f"{os.environ.get('DSRLM_CLUTRR_URL', ADDRESS)}/{path.name}"
    remedy = f"Fetch {address} another way and save it as {path}."
    if path.exists():
        if hashlib.sha256(path.read_bytes()).hexdigest() != CHECKSUMS[split_id]:
            raise UserError(f"{path} has the wrong checksum. Delete it to download it again. Or: {remedy}")
        return path
    try:
        with urllib.request.urlopen(address, timeout=60) as response:
            content = response.read(MAX_BYTES)
    except (OSError, http.client.HTTPException) as error:
        raise UserError(f"could not download CLUTRR ({error}). {remedy}") from None
    if hashlib.sha256(content).hexdigest() != CHECKSUMS[split_id]:
        raise UserError(f"the download of CLUTRR has the wrong checksum. {remedy}")
    write_atomically(path, content)
    return path


def _read(path: Path, files: list[File], split: str) -> Source:
    """A validation file was cut from the training data, so it comes with that."""
    known = [file for file in files if role(file.path)]
    # Programs that use CLUTRR keep JSON Lines of their own beside its tables.
    known = [file for file in known if not file.name.endswith(".jsonl")] or known
    chosen = [file for file in known if (role(file.path) == "test") == (split == "test")]
    if len(folders := sorted({str(file.path.parent) for file in chosen})) > 1:
        raise UserError(f"{path} holds several datasets ({', '.join(folders)}). Name one of them.")
    strays, others = unread_rows(files, known, KEYS)
    refuse_strays(strays, "1.3_train.csv or 1.3_test.csv")
    if not any(role(file.path) == split for file in chosen):
        raise UserError(f"{path} holds no {split} file: expected a name such as {split}.csv or 1.2_{split}.csv")
    if sum(file.size for file in chosen) > MAX_BYTES:
        raise UserError(f"the {split} files of {path} exceed the limit of {MAX_BYTES >> 20} MiB")
    contents = {}
    for file in chosen:
        if file.path in contents:
            raise UserError(f"{path} holds {file.path.name} twice. Keep one.")
        contents[file.path] = file.read()
    configs = [file for file in files if file.path == chosen[0].path.with_name("config.json")]
    listed = bool(configs) and _check_listed(configs[0], known)
    return Source(contents, listed, not_read(others) if split == "train" else [])


def _check_listed(config: File, files: list[File]) -> bool:
    """The generator's config.json names every file that it wrote. Says whether this is such a list."""
    if config.size > MAX_BYTES:
        raise UserError(f"{config.path} exceeds the limit of {MAX_BYTES >> 20} MiB")
    content = parse_json(decode(config.read(), config.path), config.path)
    arguments = content.get("args") if isinstance(content, dict) else None
    names = [name for name in arguments if GENERATOR_NAME.fullmatch(name)] if isinstance(arguments, dict) else []
    for name in names:
        # A file may have gained a prefix, or have been merged into a plain train.csv or test.csv.
        stems = rf"(.*[^\d.,])?{re.escape(Path(name).stem)}|{role(Path(name))}"
        if not any(re.fullmatch(stems, file.path.stem.lower()) for file in files):
            raise UserError(
                f"{config.path} lists {name}, which is missing. Restore it, or delete config.json to go on without."
            )
    return bool(names)
