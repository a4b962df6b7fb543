"""A user's `--config-dir`, whose files are read as people save them, within limits."""

import io
import sys
from importlib import resources
from pathlib import Path
from typing import Any

import yaml
from hydra import version
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.plugins.config_source import ConfigResult
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from runner.cli.explain import one_line
from runner.core.errors import InputError

SCHEME = "own"
MOST_BYTES, MOST_VALUES, DEEPEST = 1 << 20, 100_000, 32  # values: once aliases are filled in


def search_path(config_dir: str | Path | None) -> ConfigSearchPath:
    """The built-in options, then the user's."""
    version.setbase("1.3")
    places = create_config_search_path("pkg://runner.conf")
    if config_dir is not None:
        folder = Path(config_dir).expanduser().resolve()
        if not folder.is_dir():
            raise InputError(f"--config-dir {config_dir}: there is no such folder. Check the path.")
        _warn_of_shadows(folder)
        SourcesRegistry.instance().register(OwnFolder)
        places.prepend("command-line", f"{SCHEME}://{folder}", SearchPathQuery(provider="schema"))
    return places


def _warn_of_shadows(folder: Path) -> None:
    built_in = Path(str(resources.files("runner.conf")))
    for file in sorted(built_in.rglob("*.yaml")):
        own = folder / file.relative_to(built_in)
        own = own if own.exists() else own.with_suffix(".yml")
        if own.exists() and own != file.resolve():
            print(
                f"Warning: {own} is ignored, because a built-in option has that name. Rename it.",
                file=sys.stderr,
            )


class OwnFolder(FileConfigSource):
    """Hydra's own reader misses a header behind a byte-order mark, and takes no `.yml`."""

    @staticmethod
    def scheme() -> str:
        return SCHEME

    def is_config(self, config_path: str) -> bool:
        return self._file(config_path) is not None

    def load_config(self, config_path: str) -> ConfigResult:
        path = self._file(config_path)
        assert path is not None
        try:
            text = _read(path)
            _check_size(text)
            config = OmegaConf.load(io.StringIO(text))
        except yaml.MarkedYAMLError as error:
            line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
            tab = "'\\t'" in str(error.problem)
            cause = "YAML takes no tabs. Use spaces" if tab else f"{error.problem}. Mend its YAML"
            raise InputError(f"{path}{line}: {cause}.") from None
        except (ValueError, OSError, yaml.YAMLError, OmegaConfBaseException) as error:
            raise InputError(f"{path}: {one_line(str(error)).rstrip('.')}.") from None
        header = self._get_header_dict(text[:512])
        return ConfigResult(self.provider, self.full_path(), config, header)

    def _file(self, config_path: str) -> Path | None:
        stem = config_path.removesuffix(".yaml").removesuffix(".yml")
        found = [p for end in ("yaml", "yml") if (p := Path(self.path, f"{stem}.{end}")).is_file()]
        if len(found) > 1:
            raise InputError(f"{found[0]} and {found[1].name} name the same option. Remove one.")
        return found[0] if found else None


def _read(path: Path) -> str:
    if path.stat().st_size > MOST_BYTES:
        raise ValueError(f"a config file may have {MOST_BYTES >> 20} MB. Load data in your class")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8. Save it as that") from None


def _check_size(text: str) -> None:
    """Counts values without building them, since a few aliases can stand for billions."""
    opened: list[tuple[str | None, int, int]] = []  # an anchor, and the counts before it
    anchors: dict[str | None, tuple[int, int]] = {}  # the values and the depth of each
    count = deepest = 0
    event: Any
    for event in yaml.parse(text, yaml.SafeLoader):
        if isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, *_ in opened):
                raise ValueError(f"the alias *{event.anchor} stands inside itself. Remove it")
            values, depth = anchors.get(event.anchor, (1, 0))
            count, deepest = count + values, max(deepest, len(opened) + depth)
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, count, deepest))
            count, deepest = count + 1, len(opened)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before, outer = opened.pop()
            anchors[anchor], deepest = (count - before, deepest - len(opened)), max(deepest, outer)
        elif isinstance(event, yaml.ScalarEvent):
            count += 1
        if count > MOST_VALUES or deepest > DEEPEST:
            raise ValueError(
                f"a config file may have {MOST_VALUES:,} values, with its aliases filled in, "
                f"nested {DEEPEST} deep. Load data in your class"
            )
