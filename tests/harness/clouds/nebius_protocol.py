"""Holds JSON to Nebius's protocol definitions, as its SDK has them."""

import importlib
import json
import re
import threading
from functools import cache
from typing import Any

# The numbers of the option buf.validate.field, and of its rules. The SDK has their bytes, but no types.
VALIDATION, REQUIRED, OF_TEXT, OF_LIST = 1159, 25, 14, 18
MOST_CHARACTERS, MOST_BYTES, PATTERN, MOST_ITEMS = 3, 5, 6, 2

# The SDK builds its classes on first use.
_lock = threading.Lock()


def load_sdk() -> None:
    """On a busy machine this takes longer than a call waits for its reply."""
    with _lock:
        for package in "common", "compute", "iam", "vpc":
            importlib.import_module(f"nebius.api.nebius.{package}.v1")


def check_message(name: str, body: Any, *, is_request: bool) -> None:
    """`name` is like `compute.v1.Instance`."""
    package, _, class_name = name.rpartition(".")
    with _lock:
        kind = getattr(importlib.import_module(f"nebius.api.nebius.{package}"), class_name)
        canonical = json.loads(kind.from_json(json.dumps(body)).to_json())
        if is_request:
            _check_rules(kind.get_descriptor(), body)
        else:
            assert canonical == body, f"Nebius would write {body} as {canonical}"


def _check_rules(message: Any, body: dict[str, Any]) -> None:
    assert set(body) <= {field.json_name for field in message.fields}, f"{list(body)} is not in camel case"
    for field in message.fields:
        rules = _rules_of(field)
        value = body.get(field.json_name)
        assert not rules.get(REQUIRED) or value not in (None, "", []), f"{field.full_name} is required"
        if isinstance(value, str):
            limits = _decode(rules.get(OF_TEXT, b""))
            assert len(value) <= limits.get(MOST_CHARACTERS, limits.get(MOST_BYTES, len(value))), (
                field.full_name
            )
            assert re.search(limits.get(PATTERN, b"").decode(), value), field.full_name
        if isinstance(value, list):
            assert len(value) <= _decode(rules.get(OF_LIST, b"")).get(MOST_ITEMS, len(value)), field.full_name
        if field.message_type and not field.message_type.name.endswith("Entry") and value is not None:
            for item in value if isinstance(value, list) else [value]:
                _check_rules(field.message_type, item)


def _rules_of(field: Any) -> dict[int, Any]:
    return _decode(_decode(field.GetOptions().SerializeToString()).get(VALIDATION, b""))


@cache
def _decode(wire: bytes) -> dict[int, Any]:
    empty = importlib.import_module("google.protobuf.empty_pb2").Empty
    fields = importlib.import_module("google.protobuf.unknown_fields").UnknownFieldSet(empty.FromString(wire))
    return {one.field_number: one.data for one in fields}
