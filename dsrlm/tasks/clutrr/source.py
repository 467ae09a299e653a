"""Finding CLUTRR's CSV files: by a split's id, in a zip, or in a folder."""

import hashlib
import http.client
import os
import re
import urllib.request
import zipfile
import zlib
from pathlib import Path, PurePath

from dsrlm.errors import UserError
from dsrlm.files import cache_folder, decode, write_atomically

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
SPLIT_OF_SUFFIX = {"train": "train", "validation": "train", "test": "test"}


def csv_files(location: str, split: str) -> dict[str, str]:
    """The text of a split's files, by name. A validation.csv was cut from the training file, so it returns there."""
    path = download(location) if location in CHECKSUMS else Path(location)
    if path.is_dir():
        sizes = {str(file.relative_to(path)): file.stat().st_size for file in path.glob("**/*") if file.is_file()}
        return {
            f"{path / name}": decode((path / name).read_bytes(), path / name) for name in _select(path, sizes, split)
        }
    if not path.exists():
        raise UserError(
            f"data.path: there is no {path}. Give a zip, a folder, generated, or one of: {', '.join(CHECKSUMS)}."
        )
    try:
        with zipfile.ZipFile(path) as archive:
            names = _select(path, {info.filename: info.file_size for info in archive.infolist()}, split)
            return {f"{path / name}": decode(archive.read(name), path / name) for name in names}
    except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise UserError(f"data.path: {path} is neither a folder nor a readable zip ({error})") from None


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


def _select(path: Path, sizes: dict[str, int], split: str) -> list[str]:
    names = [
        name
        for name in sorted(sizes, key=str.lower)
        if (match := re.fullmatch(r"(?:[^.~].*[_-])?(train|validation|test)\.csv", PurePath(name).name.lower()))
        and SPLIT_OF_SUFFIX[match[1]] == split
    ]
    if not names:
        raise UserError(f"{path} holds no {split} file: expected a name such as {split}.csv or 1.2_{split}.csv")
    if len(folders := {str(PurePath(name).parent) for name in names}) > 1:
        raise UserError(f"{path} holds several datasets ({', '.join(sorted(folders))}). Name one of them.")
    if sum(sizes[name] for name in names) > MAX_BYTES:
        raise UserError(f"the {split} files of {path} exceed the limit of {MAX_BYTES >> 20} MiB")
    return names
