import ast
import sys
import tomllib
from importlib.metadata import packages_distributions

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.fakes.harness import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
NEWER_STANDARD_MODULES = {"annotationlib"}


def imported_packages():
    modules = set()
    for path in (ROOT / "runner").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                modules.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                modules.add(node.module)
    packages = {module.partition(".")[0] for module in modules}
    return packages - {"runner"} - sys.stdlib_module_names - NEWER_STANDARD_MODULES


def test_every_package_that_the_source_imports_is_declared():
    extras = PROJECT["optional-dependencies"]
    lines = [*PROJECT["dependencies"], *extras["ray"], *extras["jaxmarl"], *extras["wandb"]]
    lines += extras["onnx"]
    declared = {canonicalize_name(Requirement(line).name) for line in lines}
    distributions = packages_distributions()
    undeclared = [
        package
        for package in imported_packages()
        if declared.isdisjoint(map(canonicalize_name, distributions.get(package, [])))
    ]
    assert undeclared == []
