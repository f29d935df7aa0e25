"""A program written against a release keeps working."""

import json
import sys

import pytest

from harness.device import PROGRAM
from tests.release import surface
from tests.release.computer import HERE, Computer

# The first two now take more. The last is an upgrade step in the changelog.
CHANGED_ON_PURPOSE = (
    "/edit_workbook/inputSchema/properties/cells/minItems ",
    "/job_output/inputSchema/properties/since/anyOf: {'pattern'",
    "/query_table/annotations/",
)


@pytest.fixture
def released(release):
    return json.loads((HERE / release / "surface.json").read_text())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("program", "module"), [("obsigen-runtime", "obsigen_runtime"), ("obsigen-tenant", "obsigen_tenant.cli")]
)
def test_every_command_and_option_is_there_with_its_default(released, program, module):
    today = surface.options_of([sys.executable], module, released[program])
    assert surface.lost(released[program], today) == []


def test_every_tool_takes_and_gives_what_it_did(released, device):
    lost = surface.lost(released["tools"], surface.tools_of(device))
    assert [line for line in lost if not line.startswith(CHANGED_ON_PURPOSE)] == []


@pytest.mark.slow
def test_every_json_field_is_there_with_its_type(released, stored):
    assert surface.lost(released["json"], surface.json_shapes(stored)) == []


@pytest.mark.skipif(sys.platform != "linux", reason="the defaults name a Linux path")
def test_a_new_user_gets_the_same_defaults(released, tmp_path):
    computer = Computer(tmp_path, PROGRAM, None)
    (computer.home / "S").mkdir(parents=True)
    assert surface.lost(released["defaults"], surface.defaults_of(computer)) == []


@pytest.mark.parametrize(
    ("released", "today", "is_break"),
    [
        ({"a": 1}, {"a": 1, "b": 2}, False),
        ({"a": 1}, {"b": 1}, True),
        ({"default": 1}, {"default": 2}, True),
        ({"enum": ["x"]}, {"enum": ["y", "x"]}, False),
        ({"enum": ["x", "y"]}, {"enum": ["x"]}, True),
        ({"required": ["a"]}, {}, False),
        ({"required": ["a"]}, {"required": ["a", "b"]}, True),
        ({"--a": {"required": False}}, {"--a": {"required": True}}, True),
        ({}, {"argument 2": {"required": True}}, True),
        ({"outputSchema": {"required": ["a"]}}, {"outputSchema": {"required": ["a", "b"]}}, False),
        ({"outputSchema": {"required": ["a"]}}, {"outputSchema": {}}, True),
        ({"type": "string"}, {"anyOf": [{"type": "string"}, {"type": "null"}]}, False),
        ({"type": "string"}, {"anyOf": [{"type": "integer"}, {"type": "null"}]}, True),
    ],
)
def test_the_comparison_tells_an_addition_from_a_break(released, today, is_break):
    assert bool(surface.lost(released, today)) == is_break
