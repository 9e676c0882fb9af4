from guardcal.web.api.reference.descriptions import EVERYWHERE, fields_of, written
from guardcal.web.app import create_api

SCHEMA = create_api().openapi()
OPERATIONS = [operation for path in SCHEMA["paths"].values() for operation in path.values()]


def bare_fields(node, place=()):
    """Wherever they are, even in a schema that is written out inside a route."""
    if isinstance(node, dict):
        for name, field in node.get("properties", {}).items():
            if not field.get("description"):
                yield (*place[-1:], name)
        if "in" in node and not node.get("description"):
            yield (*place[1:3], node["name"])
    if isinstance(node, dict | list):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from bare_fields(child, (*place, key))


def test_every_field_and_parameter_is_described():
    assert list(bare_fields(SCHEMA)) == [], "Describe them in web/api/reference/fields.toml."


def test_no_description_is_left_over_or_hidden_by_one_in_the_code():
    shown = {(owner, name): field.get("description") for owner, name, field in fields_of(SCHEMA)}
    unused = [
        (owner, name)
        for (owner, name), words in written().items()
        if words not in (shown.values() if owner == EVERYWHERE else [shown.get((owner, name))])
    ]
    assert unused == []


def test_every_route_says_what_it_does_before_what_it_needs():
    assert [op["operationId"] for op in OPERATIONS if op["description"].startswith("Needs")] == []
