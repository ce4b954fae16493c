from armful.api.app import Api


def test_schemas_that_are_named_after_their_modules_keep_their_names():
    """Classes that share a name get their path in the schema, so a move would rename them."""
    names = {
        name for name in Api().openapi()["components"]["schemas"] if name.startswith("armful__")
    }
    assert names == {
        "armful__bandits__policies__pricing__Pricing",
        "armful__bandits__reporting__models__CurvePoint",
        "armful__bandits__reporting__models__Estimate",
        "armful__offline__environments__lines__Pricing",
        "armful__offline__evaluation__estimators__Estimate",
        "armful__offline__simulation__CurvePoint",
    }
