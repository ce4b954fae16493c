"""What generators of types and clients make of the document."""

import pytest

from tests.support.server import ok


@pytest.fixture
def document(one_api):
    return ok(one_api.get("/openapi.json"))


def parts(schema, components):
    """Every object within `schema`, through its references."""
    if isinstance(schema, dict):
        yield schema
        referred = components.pop(schema.get("$ref", "").rpartition("/")[2], None)
        schema = [referred, *schema.values()]
    for part in schema if isinstance(schema, list) else ():
        yield from parts(part, components)


def test_no_field_of_a_request_has_a_default_that_would_make_it_required(document):
    bodies = [
        way.get("requestBody") for path in document["paths"].values() for way in path.values()
    ]
    schemas = parts(bodies, document["components"]["schemas"])
    fields = [field for schema in schemas for field in schema.get("properties", {}).items()]
    assert len(fields) > 100
    assert [name for name, field in fields if "default" in field] == []


def test_a_default_is_told_in_words_except_in_a_patch(document):
    schemas = document["components"]["schemas"]
    assert (
        "Default: `86400`." in schemas["RewardRules"]["properties"]["window_seconds"]["description"]
    )
    assert "Default" not in str([schemas["ArmPatch"], schemas["ExperimentPatch"]])
    assert schemas["Thompson"]["required"] == ["name"]
