"""Writes keys.md from the comments in conf/ and on the keys of every team and game.

python docs/write_keys.py
"""

import re
from pathlib import Path

import yaml

ROOT = Path(__file__).resolve().parents[1]
GROUPS = "env", "team", "dynamics", "flow", "schedule", "solver", "logger", "base"
COMMON_OPTIONS = {"env": "GameOptions", "team": "TeamOptions"}  # dataclasses in config/options.py
YAML_KEY = re.compile(r"^(\w+):(.*?)(?:\s+# (.*))?$")
DATACLASS_FIELD = re.compile(r"^    (\w+): [^=\n]+(?:= (.+?))?  # (.*)$", re.M)
INTRODUCTION = """\
# Keys

Every config key, with its default. An option also has the keys of those that it builds on, and
[tuned settings](configuration.md#tuned-settings) may change a default. `???` must be given.
`python docs/write_keys.py` writes this page from the comments in [conf/](../conf).
"""


Row = tuple[str, str, str]  # a key, its default and its meaning


def table(rows: list[Row]) -> list[str]:
    if not rows:
        return []
    lines = ["| Key | Default | Meaning |", "|---|---|---|"]
    for key, default, meaning in rows:
        code = f"`{default}`" if default else ""
        lines.append(f"| `{key}` | {code} | {meaning} |")
    return [*lines, ""]


def dataclass_keys(class_name: str) -> list[Row]:
    """The commented fields of a dataclass in config/options.py."""
    source = (ROOT / "runner" / "config" / "options.py").read_text()
    class_body = source.split(f"class {class_name}")[1].split("\n\n\n")[0]
    in_yaml = {"None": "null", "True": "true"}
    return [
        (key, in_yaml.get(default, default.strip('"')), meaning)
        for key, default, meaning in DATACLASS_FIELD.findall(class_body)
    ]


def yaml_keys(path: Path) -> list[Row]:
    """A config file's top-level keys. One without a comment is explained in a base of the file."""
    text = path.read_text()
    content = yaml.safe_load(text)
    rows = []
    for line in text.split("\n"):
        match = YAML_KEY.match(line)
        if not match or match[1] in ("defaults", "hydra"):
            continue
        key, inline_value, meaning = match.groups("")
        default = inline_value.strip()
        if not default:  # the value is a block on the following lines
            default = yaml.safe_dump(content[key], default_flow_style=True).strip()
        rows.append((key, default, meaning))
    return rows


def bases(path: Path) -> list[str]:
    """The options in a config file's Hydra defaults list."""
    names = []
    for entry in yaml.safe_load(path.read_text()).get("defaults", []):
        if isinstance(entry, dict):  # such as `/dynamics@model: network`
            ((target, option),) = entry.items()
            group, key = target[1:].split("@")
            names.append(f"`{group}/{option}` as `{key}`")
        elif entry != "_self_":  # such as `/base/planner@_here_`, or `ippo` of the same group
            option = entry.split("@")[0]
            name = option[1:] if option.startswith("/") else f"{path.parent.name}/{option}"
            names.append(f"`{name}`")
    return names


def option_section(path: Path) -> list[str]:
    """An option's heading, the comment in its file's first line, and its keys."""
    description = path.read_text().split("\n")[0].removeprefix("# ")
    if base_names := bases(path):
        description += f" Builds on {', '.join(base_names)}."
    return [f"### {path.parent.name}/{path.stem}", "", description, "", *table(yaml_keys(path))]


def page() -> str:
    lines = [INTRODUCTION, *table(yaml_keys(ROOT / "conf" / "config.yaml"))]
    for group in GROUPS:
        lines += [f"## {group}", ""]
        if group in COMMON_OPTIONS:
            lines += ["Every option has these.", "", *table(dataclass_keys(COMMON_OPTIONS[group]))]
        for path in sorted((ROOT / "conf" / group).glob("*.yaml")):
            lines += option_section(path)
    return "\n".join(lines)


if __name__ == "__main__":
    (ROOT / "docs" / "keys.md").write_text(page())
