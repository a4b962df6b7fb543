"""Reads the YAML files of a user's `--config-dir`, within limits on their size."""

import io
import re
from functools import cache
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
from runner.cli.interpolations import text_size
from runner.cli.name_clashes import EXTENSIONS, BuiltInSource, warn_of_clashes
from runner.core.errors import InputError, warn

SCHEME = "own"
MAX_BYTES = 1 << 20
MAX_VALUES = 100_000  # once aliases are expanded
MAX_ALIASED = 10_000  # of those. OmegaConf takes seconds for so many
MAX_DEPTH = 32
MISPLACED_HEADER = "its header # @package is ignored, as a key comes before it. Move it to the top."
HEADER = re.compile(r"^(?:---)?[ \t]*#+[ \t]*@package\b:?[ \t]*([^\s#]*)", re.MULTILINE)


def search_path(config_dir: str | Path | None) -> ConfigSearchPath:
    """Hydra's search path: the built-in options, then the user's."""
    version.setbase("1.3")
    if config_dir is None:
        return create_config_search_path("pkg://runner.conf")
    folder = Path(config_dir).expanduser().resolve()
    if not folder.is_dir():
        raise InputError(f"--config-dir {config_dir}: there is no such folder. Check the path.")
    if "${" in str(folder):  # Hydra puts the path into its config
        raise InputError(f"--config-dir {folder}: Hydra would expand its ${{. Rename the folder.")
    warn_of_clashes(folder)
    SourcesRegistry.instance().register(BuiltInSource)
    SourcesRegistry.instance().register(UserConfigSource)
    paths = create_config_search_path(f"{BuiltInSource.scheme()}://{folder}")
    paths.prepend("command-line", f"{SCHEME}://{folder}", SearchPathQuery(provider="schema"))
    return paths


class UserConfigSource(FileConfigSource):
    """Hydra's source of config files, for a user's folder.

    Hydra's own misses a header behind a byte-order mark, a comment or `---`, and takes no `.yml`.
    """

    @staticmethod
    def scheme() -> str:
        return SCHEME

    def is_config(self, config_path: str) -> bool:
        return self._find_file(config_path) is not None

    def load_config(self, config_path: str) -> ConfigResult:
        path = self._find_file(config_path)
        assert path is not None
        try:
            text = _read(path)
            _check_size(text)
            config = OmegaConf.load(io.StringIO(text))
            package = _package(text)
        except yaml.MarkedYAMLError as error:
            raise InputError(f"{path}{_describe_syntax_error(error, text)}.") from None
        except (ValueError, OSError, yaml.YAMLError, OmegaConfBaseException) as error:
            raise InputError(f"{path}: {one_line(str(error)).rstrip('.')}.") from None
        if package is None and HEADER.search(text):
            _warn_once(path, text, MISPLACED_HEADER)
        if not text.strip():
            _warn_once(path, text, "it is empty, so it sets no key.")
        return ConfigResult(self.provider, self.full_path(), config, {"package": package})

    def _find_file(self, config_path: str) -> Path | None:
        stem = config_path.removesuffix(".yaml").removesuffix(".yml")
        candidates = [Path(self.path, f"{stem}.{extension}") for extension in EXTENSIONS]
        files = [path for path in candidates if path.is_file()]
        for other in files[1:]:
            if not other.samefile(files[0]):  # some file systems ignore the letter case
                raise InputError(f"{files[0]} and {other.name} name the same option. Remove one.")
        return files[0] if files else None


def _read(path: Path) -> str:
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"a config file may have {MAX_BYTES >> 20} MB. Load data in your class")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8. Save it as that") from None


def _describe_syntax_error(error: yaml.MarkedYAMLError, text: str) -> str:
    """The line, the cause and the fix, to follow the file's name."""
    marks = [mark for mark in (error.context_mark, error.problem_mark) if mark]
    if not marks:
        return f": {error.problem}. Fix its YAML"
    lines = text.split("\n")
    for number, line in enumerate(lines[: marks[-1].line + 1]):  # the cause may come earlier
        if re.search(r"(^ *-?|:)\xa0", line):
            return f", line {number + 1}: it has a no-break space. Type a plain space there"
        if line.startswith("```"):
            return f", line {number + 1}: ``` is Markdown, not YAML. Remove that line"
    if "'\\t'" in str(error.problem):
        return f", line {marks[-1].line + 1}: YAML takes no tabs. Use spaces"
    return f", line {marks[-1].line + 1}: {error.problem}. Fix its YAML"


def _package(text: str) -> str | None:
    """What the header `# @package` names, if there is one above the first key."""
    tokens = yaml.scan(text, yaml.SafeLoader)
    preface = yaml.StreamStartToken, yaml.DirectiveToken, yaml.DocumentStartToken
    first: Any = next(token for token in tokens if not isinstance(token, preface))
    packages = HEADER.findall(text[: first.start_mark.index])
    if "" in packages:
        raise ValueError("its header # @package names no package. Write # @package _global_")
    return packages[-1] if packages else None


@cache
def _warn_once(path: Path, text: str, problem: str) -> None:
    """Once for each `text` of the file, which Hydra reads several times."""
    warn(f"{path}: {problem}")


def _check_size(text: str) -> None:
    """Refuse YAML with too many values, or too deep a nesting.

    The values are counted without being built, since a few aliases can stand for billions.
    """
    # For each open list or mapping: its anchor, and `count` and `depth` from before it.
    stack: list[tuple[str | None, int, int]] = []
    anchors: dict[str | None, tuple[int, int]] = {}  # the number of values, and the depth, of each
    count = 0
    aliased_count = 0
    depth = 0  # the greatest within the innermost open collection
    event: Any
    for event in yaml.parse(text, yaml.SafeLoader):
        if isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, *_ in stack):
                raise ValueError(f"the alias *{event.anchor} stands inside itself. Remove it")
            alias_count, alias_depth = anchors.get(event.anchor, (1, 0))
            count += alias_count
            aliased_count += alias_count
            depth = max(depth, len(stack) + alias_depth)
        elif isinstance(event, yaml.CollectionStartEvent):
            stack.append((event.anchor, count, depth))
            count += 1
            depth = len(stack)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, count_before, depth_before = stack.pop()
            anchors[anchor] = (count - count_before, depth - len(stack))
            depth = max(depth, depth_before)
        elif isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor] = (text_size(event.value), 0)
            count += 1
        if count > MAX_VALUES or aliased_count > MAX_ALIASED or depth > MAX_DEPTH:
            raise ValueError(
                f"a config file may have {MAX_VALUES:,} values, of which its aliases may stand "
                f"for {MAX_ALIASED:,}, nested {MAX_DEPTH} deep. Load data in your class"
            )
