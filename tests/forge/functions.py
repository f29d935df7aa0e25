"""Calls the extension's own functions, in Node."""

import json
import subprocess
from pathlib import Path

FORGE = Path(__file__).parents[2] / "forge"


def evaluate(module, function, *arguments):
    """`function` is a name in the module, or JavaScript that uses such names. It gets each argument."""
    esbuild = FORGE / "node_modules/.bin/esbuild"
    bundle = [esbuild, FORGE / f"src/host/{module}.ts", "--bundle", "--platform=node"]
    code = subprocess.run(bundle, capture_output=True, text=True, check=True).stdout
    code += f"console.log(JSON.stringify({json.dumps(arguments)}.map((each) => ({function})(each))))"
    return json.loads(subprocess.run(["node"], input=code, capture_output=True, text=True, check=True).stdout)
