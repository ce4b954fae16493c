"""What programs may rely on. Lines are only ever added to surface.txt."""

import inspect
from pathlib import Path

import typer

import armful
from armful.api.app import Api
from armful.cli.main import app
from armful.settings import Settings

LISTED = Path(__file__).with_name("surface.txt")


def _fields(schema, components, path, seen=()):
    """The path of every field and fixed value, whatever the schemas' own names."""
    if reference := schema.get("$ref"):
        name = reference.rpartition("/")[2]
        if name not in seen:
            yield from _fields(components[name], components, path, (*seen, name))
        return
    if "discriminator" in schema:  # policies and environments are listed once, by their tags
        for tag, reference in schema["discriminator"]["mapping"].items():
            kind = "policy" if schema["discriminator"]["propertyName"] == "name" else "environment"
            yield from _fields({"$ref": reference}, components, f"{kind} {tag}", seen)
        return
    yield from (f"{path}={value}" for value in schema.get("enum", ()))
    for branch in (*schema.get("anyOf", ()), *schema.get("oneOf", ())):
        yield from _fields(branch, components, path, seen)
    if isinstance(schema.get("items"), dict):
        yield from _fields(schema["items"], components, f"{path}[]", seen)
    for name, field in schema.get("properties", {}).items():
        yield f"{path}.{name}"
        yield from _fields(field, components, f"{path}.{name}", seen)


def _http():
    document = Api().openapi()
    components = document["components"]["schemas"]
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            route = f"{method.upper()} {path}"
            yield route
            yield from (f"{route} {p['in']} {p['name']}" for p in operation.get("parameters", ()))
            successes = {k: v for k, v in operation["responses"].items() if k in ("200", "201")}
            for part, entry in {"body": operation.get("requestBody", {}), **successes}.items():
                for content in entry.get("content", {}).values():
                    yield from _fields(content.get("schema", {}), components, f"{route} {part}")


def _commands():
    yield from (f"ARMFUL_{name.upper()}" for name in Settings.model_fields)
    for name, command in typer.main.get_command(app).commands.items():
        yield from (f"armful {name} {flag}" for option in command.params for flag in option.opts)


def _client():
    for name in armful.__all__:
        yield f"armful.{name}"
    for name, method in inspect.getmembers(armful.Client, inspect.isfunction):
        if not name.startswith("_") or name == "__init__":
            yield from (f"Client.{name}({p})" for p in inspect.signature(method).parameters)


def surface():
    return {*_http(), *_commands(), *_client()}


def test_nothing_released_has_gone_and_nothing_new_is_unlisted():
    listed, present = set(LISTED.read_text().splitlines()), surface()
    assert sorted(listed - present) == [], "released names have gone"
    assert sorted(present - listed) == [], "list them: python -m tests.compatibility.test_surface"


if __name__ == "__main__":
    LISTED.touch()
    LISTED.write_text("\n".join(sorted(surface() | set(LISTED.read_text().splitlines()))) + "\n")
