"""Keeps `default` out of the schemas of requests in the OpenAPI document.

Generators of types make a field with a default required, and generated clients send it, which in
a PATCH resets the field. So a default is told in the field's description instead.
"""

import json
from collections.abc import Iterator
from typing import Any

Schema = dict[str, Any]


def move_to_descriptions(document: Schema) -> None:
    components, seen = document["components"]["schemas"], set[str]()
    for path in document["paths"].values():
        for method, operation in path.items():
            body = operation.get("requestBody", {})
            patch = body["content"]["application/json"]["schema"] if method == "patch" else {}
            for name in _reached(body, components, seen):
                # What a PATCH leaves out stays as it is, so its fields have no defaults to tell.
                _move(components[name], tell=not patch.get("$ref", "").endswith(f"/{name}"))


def _reached(part: Any, components: Schema, seen: set[str]) -> Iterator[str]:
    """The names of the components that `part` refers to, however indirectly."""
    if isinstance(part, dict):
        name = part.get("$ref", "").rpartition("/")[2]
        if name and name not in seen:
            seen.add(name)
            yield name
            yield from _reached(components[name], components, seen)
        part = list(part.values())
    if isinstance(part, list):
        for item in part:
            yield from _reached(item, components, seen)


def _move(schema: Schema, tell: bool) -> None:
    for name, field in schema.get("properties", {}).items():
        default = field.pop("default", None)
        if default is None:
            continue
        if "const" in field:  # the tag of a policy or an environment, which a request must give
            schema.setdefault("required", []).append(name)
        elif tell:
            told = f"Default: `{json.dumps(default)}`."
            field["description"] = f"{field.get('description', '')} {told}".lstrip()
