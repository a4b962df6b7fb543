"""Importing what a config names: `module->name`, `module:name` or `path/to/file.py:name`."""

import gc
import hashlib
import importlib
import importlib.util
import pkgutil
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import cloudpickle

from runner.config.aliases import current_path
from runner.core.errors import InputError, did_you_mean, suggest
from runner.core.trees import tree_leaves

# For each optional package, the extra of this distribution that installs it.
EXTRAS = dict.fromkeys(["mpe2", "pygame", "lbforaging", "rware", "pyspiel"], "envs")
EXTRAS |= {"vmas": "vmas", "ray": "ray"}
EXTRAS |= dict.fromkeys(["jax", "jaxmarl"], "jaxmarl")
EXTRAS |= dict.fromkeys(["onnx", "onnxruntime"], "onnx")
EXTRAS |= dict.fromkeys(["fastapi", "httptools", "starlette", "uvicorn"], "serve")

_REFERENCE = re.compile(r"\s*(?P<module>.+?)\s*(?:->|:)\s*(?P<name>\w+(?:\.\w+)*)\s*")
_FILE_REFERENCE = re.compile(r"\.py\s*(->|:)")


class Mirror(NamedTuple):
    """A cluster node's copy of the user's files from the machine that started the run."""

    root: Path  # the folder that holds the copies
    working_folder: Path  # on the machine that started the run

    def path_of(self, path: Path) -> Path:
        """Where the copy of `path` is."""
        return path if path.is_relative_to(self.root) else self.root.joinpath(*path.parts[1:])


mirror: Mirror | None = None  # set in a process on a cluster
named_folders: set[Path] = set()  # of the files that have been imported by their paths


def local_copy(path: Path) -> Path:
    """The mirror's copy of `path` if there is one, and otherwise `path` itself."""
    return mirror.path_of(path) if mirror and mirror.path_of(path).exists() else path


def add_cwd_to_import_path() -> None:
    """Let users' modules be imported from the working folder.

    It comes last, so that a user's platform.py or random.py does not shadow Python's own.
    """
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))


def is_reference(text: str) -> bool:
    """Whether `text` has the form `module->name` or `module:name`."""
    return _REFERENCE.fullmatch(text) is not None


def anchored(reference: str) -> str:
    """The same reference as `module->name`, with a file's path made absolute."""
    match = _REFERENCE.fullmatch(reference)
    if match is None:
        return reference
    module = match["module"]
    if module.endswith(".py"):
        module = str(_absolute_path(module))
    return f"{module}->{match['name']}"


def with_files_anchored(values: Any) -> Any:
    """The parameters with absolute paths in their references, so that they work in any folder."""
    if isinstance(values, Mapping):
        return {name: with_files_anchored(value) for name, value in values.items()}
    if isinstance(values, str) and _FILE_REFERENCE.search(values):
        return anchored(values)
    return values


def is_built_in(*values: Any) -> bool:
    """Whether these references, and all among these parameters, are to this package's code."""
    texts = (leaf for leaf in tree_leaves(values) if isinstance(leaf, str))
    return all(text.startswith("runner.") for text in texts if is_reference(text))


def import_files(values: Any) -> None:
    """Import the files that references among these parameters name, if they exist."""
    for leaf in tree_leaves(values):
        match = _REFERENCE.fullmatch(leaf) if isinstance(leaf, str) else None
        if match and match["module"].endswith(".py") and _absolute_path(match["module"]).is_file():
            import_module(match["module"], leaf)


def resolve(reference: object, key: str) -> Any:
    """The class or function that `reference` names. `key` is its config key, for messages."""
    match = _REFERENCE.fullmatch(current_path(reference)) if isinstance(reference, str) else None
    if match is None:
        raise InputError(
            f"{key}={reference} does not name a class or function. Write module:Name, "
            "'module->Name' in quotes, or path/to/file.py:Name."
        )
    source = f"{key}={reference}"
    target: Any = import_module(match["module"], source)
    location = getattr(target, "__file__", None) or match["module"]
    for name in match["name"].split("."):
        if not hasattr(target, name):
            raise InputError(
                f"{source}: {location} has no {name}. {suggest(name, _public_callables(target))}"
            )
        target = getattr(target, name)
    if not callable(target):
        raise InputError(f"{source}: that is not a class or function. Name one that is.")
    return target


def _public_callables(namespace: Any) -> list[str]:
    members = vars(namespace).items()
    return [name for name, value in members if callable(value) and not name.startswith("_")]


def import_module(name: str, source: str) -> ModuleType:
    """Import a module or a file. `source` is the setting that asks for it, for messages.

    An error raised by the module's own code is left as it is.
    """
    try:
        if name.endswith(".py"):
            return _import_file(_absolute_path(name), source)
        if not all(part.isidentifier() for part in name.split(".")):
            raise ModuleNotFoundError(name=name)
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        refuse_missing_extra(error, source)
        if not f"{name}.".startswith(f"{error.name}."):
            raise  # what is missing is something that the module imports
        package, _, missing = str(error.name).rpartition(".")
        folders = getattr(sys.modules.get(package), "__path__", [Path.cwd()])
        hint = did_you_mean(missing, [module.name for module in pkgutil.iter_modules(folders)])
        raise InputError(
            f"{source}: there is no module {error.name}. {hint}Check the spelling, install it, "
            "put it in the working folder, or name its file as path/to/file.py:Name."
        ) from None


@contextmanager
def without_garbage_collection() -> Iterator[None]:
    """Speed up the first import of torch: the collector never scans what the block creates."""
    if "torch" in sys.modules:
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def refuse_missing_extra(error: BaseException | None, source: str) -> None:
    """Raise an error with the install command if `error` is due to a missing extra."""
    while error is not None:
        package = (error.name or "").split(".")[0] if isinstance(error, ImportError) else ""
        if package in EXTRAS and sys.modules.get(package) is None:
            problem = f"{source} needs the package {package}, which is not installed."
            raise InputError(f"{problem} {how_to_install(EXTRAS[package])}") from None
        error = error.__cause__


def how_to_install(extra: str) -> str:
    return f'In the marl-run source folder, run: pip install ".[{extra}]"'


def _absolute_path(name: str) -> Path:
    """The absolute path of a file, as on the machine that started the run."""
    working_folder = mirror.working_folder if mirror else ""
    return Path(working_folder, Path(name).expanduser()).resolve()


def _import_file(path: Path, source: str) -> ModuleType:
    # Two files may share a name, with each other or with an installed module.
    name = f"{path.stem}_{hashlib.sha256(bytes(path)).hexdigest()[:8]}"
    if name in sys.modules:
        return sys.modules[name]
    named_folder = path.parent
    path = local_copy(path)
    spec = importlib.util.spec_from_file_location(name, path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise InputError(f"{source}: there is no file {path}. Check the path.")
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # so that it can import its neighbours
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    named_folders.add(named_folder)
    cloudpickle.register_pickle_by_value(module)  # no other process knows it by that name
    return module
