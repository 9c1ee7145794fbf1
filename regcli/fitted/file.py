"""The envelope of a saved model: strict JSON, a version and a checksum. docs/model-format.md describes it."""

import hashlib
import json
import os
import re
from collections.abc import Iterable
from typing import IO

from regcli.core import limits
from regcli.core.atomic import check_destination
from regcli.core.errors import DataError, UsageError
from regcli.core.report import Json
from regcli.fitted.migrations import STEPS
from regcli.tables.source import standard_input

FORMAT = "regcli-model"
VERSION = 5
_OPENING_BYTES = 256
_MOST_INDENTED_GROUPS = 100
"""Nobody reads the file of more groups than this, and indenting would double its size."""
_STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"'
_NEGATIVE_ZERO = r"-0\.0(?!\d)"


def _checksum(text: str | bytes) -> str:
    """Hash the content, and not its spelling, so that a tool may indent it, reorder it or write 1.0 as 1."""
    content = json.loads(text, parse_int=float)
    content.pop("checksum", None)
    canonical = json.dumps(content, sort_keys=True, allow_nan=False, check_circular=False)
    if re.search(_NEGATIVE_ZERO, canonical):  # seldom, and stepping over every string is slow
        canonical = re.sub(f"({_STRING})|{_NEGATIVE_ZERO}", lambda match: match[1] or "0.0", canonical)
    return hashlib.sha256(canonical.encode()).hexdigest()


def _indented(document: Json) -> str:
    text = json.dumps(document, indent=2, allow_nan=False)
    # A list of numbers reads better on one line. Strings cannot match, since they hold no line breaks.
    return re.sub(r"\[\n[-+.,e\d\s]+\]", lambda numbers: "[" + " ".join(numbers[0][1:-1].split()) + "]", text)


def _line_for_each_field(document: Json) -> str:
    lines = [
        f"  {json.dumps(key)}: {json.dumps(value, allow_nan=False, check_circular=False)}"
        for key, value in document.items()
    ]
    return "{\n" + ",\n".join(lines) + "\n}"


def encode(content: Json) -> bytes:
    document = {"format": FORMAT, "version": VERSION, **content}
    is_for_reading = len(content.get("predictors", ())) <= _MOST_INDENTED_GROUPS
    text = _indented(document) if is_for_reading else _line_for_each_field(document)
    text = text.removesuffix("\n}") + f',\n  "checksum": "{_checksum(text)}"\n}}'
    if len(text) > limits.MODEL_BYTES:
        raise DataError(f"The model would be over {limits.MODEL_BYTES >> 30} GB. Fit fewer rows or columns.")
    return text.encode() + b"\n"


def check_can_save(path: str, inputs: Iterable[str]) -> None:
    check_destination(path, inputs, "a regcli model", _is_model)


def _is_model(file: IO[bytes]) -> bool:
    """Tell whether a file is a model, even one that is cut short or that a tool has reordered."""
    start = file.read(_OPENING_BYTES)
    opening = "".join(start.decode(json.detect_encoding(start), "replace").split())
    if opening.startswith(f'{{"format":"{FORMAT}"'):
        return True
    if not opening.startswith("{"):
        return False
    try:
        return bool(json.loads(start + file.read(limits.MODEL_BYTES)).get("format") == FORMAT)
    except ValueError, RecursionError:
        return False


def damaged(name: str, cause: object) -> DataError:
    return DataError(f"{name} is not a whole regcli model ({cause}). Restore it, or fit again with -o.")


def read(path: str) -> Json:
    name = "standard input" if path == "-" else path
    if path != "-" and (not os.path.exists(path) or os.path.isdir(path)):
        raise UsageError(f"There is no model file '{path}'. Make one with: regcli fit DATA -o {path}")
    with standard_input() if path == "-" else open(path, "rb") as file:
        data = file.read(1 << 16)
        if b"{" not in data[:64]:
            cause = "it is not JSON; the model comes before the data" if data else "it is empty"
            raise damaged(name, cause)
        while len(data) <= limits.MODEL_BYTES and (more := file.read(len(data))):
            data += more
    if len(data) > limits.MODEL_BYTES:
        raise damaged(name, f"it is over {limits.MODEL_BYTES >> 30} GB")
    return decode(data, name)


def decode(data: bytes, name: str) -> Json:
    try:
        document = json.loads(data)
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise ValueError("it is some other JSON")
        version = document.get("version")
        if isinstance(version, int) and version > VERSION:
            raise DataError(
                f"{name} has format version {version}, from a newer regcli. Upgrade regcli to use it."
            )
        if document.get("checksum") != _checksum(data):
            raise ValueError("it has changed since it was saved")
        for earlier in range(document["version"], VERSION):
            STEPS[earlier](document)
    except (ValueError, RecursionError, LookupError, TypeError) as error:
        raise damaged(name, error) from None
    return document
