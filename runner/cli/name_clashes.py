"""Decides between a built-in config file and one of the same name in a user's `--config-dir`.

The built-in one wins, unless it is newer than the first release. The user's may then be the older
of the two, and an upgrade must not change what it runs.
"""

from pathlib import Path

from hydra._internal.core_plugins.importlib_resources_config_source import (
    ImportlibResourcesConfigSource,
)

from runner.config.built_in import built_in_folder
from runner.core.errors import warn

EXTENSIONS = "yaml", "yml", "YAML", "YML"
# The built-in options that 0.1.0 did not have. A new one belongs here, and in docs/upgrading.md.
LATER_OPTIONS = {
    "env": ["external", "hanabi", "jaxmarl", "lbf", "overcooked", "rllib", "rware", "smax"],
    "team": ["happo", "mat", "off_policy", "on_policy", "pqn", "qplex", "sims", "wqmix"],
    "flow": ["cross_play"],
    "experiment": ["lbf", "rware", "smax"],
}


class BuiltInSource(ImportlibResourcesConfigSource):
    """Hydra's source of the built-in files, without those that give way to a user's.

    Hydra builds a source from a path alone, so `path` names the user's folder, as in
    `built-in:///home/me/conf`. The files themselves always come from the package.
    """

    def __init__(self, provider: str, path: str) -> None:
        super().__init__(provider, f"{self.scheme()}://runner.conf")
        self._replaced = _replaced_options(Path(path.partition("://")[2]))

    @staticmethod
    def scheme() -> str:
        return "built-in"

    def is_config(self, config_path: str) -> bool:
        return super().is_config(config_path) and not _gives_way(config_path, self._replaced)


def warn_of_clashes(folder: Path) -> None:
    replaced = _replaced_options(folder)
    for path in _built_in_paths():
        if not (file := _users_file(folder, path)):
            continue
        if path in replaced:
            warn(f"{file} replaces the built-in option of that name. Rename it to use both.")
        elif not _gives_way(path, replaced):
            warn(f"{file} is ignored, because a built-in option has that name. Rename it.")


def _replaced_options(folder: Path) -> set[str]:
    """The later options that the folder also has, such as `env/lbf`."""
    paths = [f"{group}/{name}" for group, names in LATER_OPTIONS.items() for name in names]
    return {path for path in paths if _users_file(folder, path)}


def _gives_way(config_path: str, replaced: set[str]) -> bool:
    """Whether it is a replaced option, or a tuned file for one."""
    path = config_path.removesuffix(".yaml")
    match path.split("/"):
        case ["tuned" | "tuned_flow", game, team, *_]:
            return f"env/{game}" in replaced or f"team/{team}" in replaced
    return path in replaced


def _users_file(folder: Path, path: str) -> Path | None:
    """The user's file for a path such as `env/lbf`, if there is one."""
    if folder == built_in_folder().resolve():
        return None
    files = (folder / f"{path}.{extension}" for extension in EXTENSIONS)
    return next(filter(Path.is_file, files), None)


def _built_in_paths() -> list[str]:
    files = sorted(built_in_folder().rglob("*.yaml"))
    return [file.relative_to(built_in_folder()).with_suffix("").as_posix() for file in files]
