"""From a body's bytes to its model, or to a refusal that costs no more."""

import json
from contextlib import suppress
from functools import cache, partial
from itertools import islice
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import SchemaValidator, core_schema, from_json

from armful import limits
from armful.errors import Invalid
from armful.validation import SHOWN, refusal

M = TypeVar("M", bound=BaseModel)

SMALL_BYTES = 16 << 10
"""Such a body cannot hold many errors, so it first tries pydantic's own, faster validator."""
COLLECTIONS = ("list", "tuple", "set", "frozenset", "dict")
RECORDS = ("model-fields", "typed-dict")
NOT_SCHEMAS = ("default", "metadata", "serialization")


def parse(model: type[M], body: bytes) -> M:
    """Whatever the `Content-Type`, so that plain `curl -d` works. No body means `{}`."""
    document = _read(model, body.strip() or b"{}")
    if len(body) <= SMALL_BYTES:
        try:
            return model.model_validate(document)
        except ValidationError:
            pass
    try:
        parsed: M = _validator(model).validate_python(document)
    except ValidationError as error:
        raise refusal(error.errors(include_url=False, include_input=False), document) from None
    return parsed


def _read(model: type[BaseModel], body: bytes) -> Any:
    try:
        return from_json(body)
    except ValueError as error:
        cause = str(error)
    if getattr(model, "has_context", False):
        # A slower reader, which lets broken text through for the context's own type to mend.
        with suppress(ValueError, RecursionError):
            return json.loads(body.decode(errors="surrogateescape"), parse_int=_integer)
    if "surrogate" in cause or "hex escape" in cause:
        cause += ", which may be half of a surrogate pair"
    raise Invalid(f"The body is not valid JSON: {cause}. Check its quoting.", "malformed_json")


def _integer(digits: str) -> int:
    """Python refuses thousands of digits. These are still too many for any field to keep."""
    return int(digits[: limits.TEXT_CHARACTERS + 1])


@cache
def _validator(model: type[BaseModel]) -> SchemaValidator:
    """Pydantic's own collects every error, at many times the cost of a valid item each."""
    schema = _failing_fast(model.__pydantic_core_schema__)
    return SchemaValidator(schema, _use_prebuilt=False)  # or nested models would keep their own


def _failing_fast(schema: Any) -> Any:
    """A copy in which collections stop at their first bad item, and few unknown fields show."""
    if type(schema) in (list, tuple):
        return type(schema)(map(_failing_fast, schema))
    if not isinstance(schema, dict):
        return schema
    if not isinstance(kind := schema.get("type"), str):  # names of fields, or a union's tags
        return {name: _failing_fast(part) for name, part in schema.items()}
    copy = {
        key: part if key in NOT_SCHEMAS else _failing_fast(part) for key, part in schema.items()
    }
    if kind in COLLECTIONS:
        copy["fail_fast"] = True
    if kind not in RECORDS:
        return copy
    trim, ref = partial(_trimmed, frozenset(schema["fields"])), copy.pop("ref", None)
    return core_schema.no_info_before_validator_function(trim, copy, ref=ref)


def _trimmed(known: frozenset[str], record: Any) -> Any:
    if type(record) is not dict or len(record) <= len(known) + SHOWN:
        return record
    unknown = islice((name for name in record if name not in known), SHOWN + 1)
    return {name: record[name] for name in (*known, *unknown) if name in record}
