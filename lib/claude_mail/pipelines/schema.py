"""A command's JSON schema. jsonschema is slow to load, so a run imports this only when it needs it."""

import json
import re
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, validators
from jsonschema.exceptions import best_match
from referencing import Registry
from referencing.exceptions import Unresolvable

from claude_mail.errors import Problem
from claude_mail.text import one_line


def checked(schema: Any) -> Any:
    if not isinstance(schema, dict):
        raise ValueError("a JSON schema such as {type: object}")
    try:
        _validator(schema).check_schema(schema)
    except SchemaError as error:
        raise Problem(f"schema is wrong at {error.json_path}: {one_line(error.message, 200)}") from None
    return schema


def conforming(output: str, schema: Any) -> str:
    """The output without the fence that a model puts round JSON. Raises ValueError with what is wrong."""
    fenced = re.fullmatch(r"(?s)```\w*\n(.*\n)```", output.strip())
    text = fenced[1] if fenced else output
    try:
        value = json.loads(text, parse_constant=_refuse)
        # With a registry of our own, no $ref is fetched from the network.
        misfit = best_match(_validator(schema)(schema, registry=Registry()).iter_errors(value))
    except ValueError as error:
        raise ValueError(f"is not JSON ({error})") from None
    except RecursionError:
        raise ValueError("is nested too deeply to be checked") from None
    except Unresolvable as error:
        raise ValueError(f"cannot be checked, for its schema does not hold {error.ref}") from None
    if misfit:
        raise ValueError(f"does not fit its schema at {misfit.json_path}: {one_line(misfit.message, 300)}")
    return text


def _validator(schema: dict[str, Any]) -> Any:
    known = isinstance(schema.get("$schema"), str)
    return validators.validator_for(schema, Draft202012Validator) if known else Draft202012Validator


def _refuse(constant: str) -> None:
    raise ValueError(f"it holds {constant}")
