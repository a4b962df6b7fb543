"""Writes api.md and api_toolkit.md from the docstrings of the names in tests/surface.txt.

python docs/write_api.py
"""

import re
from functools import cache
from itertools import takewhile
from pathlib import Path
from textwrap import indent

import griffe

ROOT = Path(__file__).resolve().parents[1]
PAGES = {
    "api.md": ("runner", "runner.client"),
    "api_toolkit.md": ("runner.algorithms", "runner.learn", "runner.nets"),
}
INTRODUCTIONS = {
    "api.md": """\
# API

The public names of `runner` and `runner.client`. The classes that learners are written on are in
the [toolkit API](api_toolkit.md). [Python](python.md) says which name is for what, and what stays
stable. In shapes, E counts environment copies, A agents, N rows of a batch, and T steps.
""",
    "api_toolkit.md": """\
# Toolkit API

The public names of `runner.algorithms`, `runner.learn` and `runner.nets`.
[Changing an algorithm](algorithms.md) shows how to use them, and lists the attributes that a
learner gets when it is built. The fields of its `Params` are its [config keys](keys.md#team).
""",
}
FOOTER = "`python docs/write_api.py` writes this page from the docstrings."
LOADED_POLICY = "runner.load_policy()"  # as surface.txt calls the object that this returns
LOADED_POLICY_CLASS = "runner.inference.standalone.StandalonePolicy"
LINE_LENGTH = 80  # a longer signature gets a line for each parameter


@cache
def source():
    return griffe.load("runner", search_paths=[ROOT], allow_inspection=False)


def find(name):
    path = LOADED_POLICY_CLASS if name == LOADED_POLICY else name
    found = source()[path.removeprefix("runner.")]
    return found.final_target if found.is_alias else found


@cache
def surface():
    return (ROOT / "tests" / "surface.txt").read_text()


@cache
def public_names():
    """Each public function and class, with the names of its public members."""
    names = {}
    for line in surface().splitlines():
        if line.startswith("runner.") and not re.search(r"\(.*:", line):  # not a parameter
            owner, _, member = line.rpartition(".")
            if owner in names or owner == LOADED_POLICY:
                names.setdefault(owner, []).append(member)
            else:
                names[line] = []
    return names


def title(name):
    """The name without its package, unless `runner` could have the same."""
    if name.startswith("runner.client."):
        return name.removeprefix("runner.")
    return "The loaded policy" if name == LOADED_POLICY else name.rpartition(".")[2]


def link(name):
    """From the name's own page."""
    anchor = title(name).lower().replace(".", "").replace(" ", "-")
    return f"[{title(name)}](#{anchor})"


def markdown(text):
    """A docstring's text. Outside its code, `*`, `<` and `__` are no markup."""
    # A paragraph of equations keeps its lines, as a block of code.
    text = re.sub(r"(?<=\n\n)(\S+ = .*\n?){2,}", lambda match: indent(match[0], "    "), text)
    parts = re.split(r"(`[^`]*`|^ {4}.*$)", text, flags=re.M)
    for index in range(0, len(parts), 2):
        escaped = re.sub(r"\*|<|_(?=_)", r"\\\g<0>", parts[index])
        parts[index] = re.sub(r"docs/(\w+\.md)", r"[\1](\1)", escaped)
    return "".join(parts)


def comment(attribute):
    """The comment after an assignment, or else the one above it."""
    lines = attribute.module.lines
    code = "\n".join(lines[attribute.lineno - 1 : attribute.endlineno])
    if after := re.findall(r"  # (?!type:|noqa)(.*)", code.replace("  # ", "\n  # ")):
        return " ".join(after)
    earlier = (line.strip() for line in reversed(lines[: attribute.lineno - 1]))
    above = list(takewhile(lambda line: line.startswith("# "), earlier))
    return " ".join(line.removeprefix("# ") for line in reversed(above))


def description(item):
    if item.docstring:
        return markdown(item.docstring.value)
    return markdown(comment(item)) if item.is_attribute else ""


def definition(cls, member):
    """The nearest definition in the class's bases that is described, or else the first one."""
    found = [base.members[member] for base in (cls, *cls.mro()) if member in base.members]
    return next((item for item in found if description(item)), found[-1])


@cache
def home(member, defined):
    """The class under which a definition is listed: the most basic public one that has it."""
    classes = [
        name
        for name, members in public_names().items()
        if member in members and definition(find(name), member) is defined
    ]
    return min(classes, key=lambda name: (len(find(name).mro()), name != "runner.learn.OnPolicy"))


def signature(name, parameters, returns=None):
    kinds = griffe.ParameterKind
    parameters = [parameter for parameter in parameters if parameter.name not in ("self", "cls")]
    parts = []
    for parameter in parameters:
        stars = {kinds.var_positional: "*", kinds.var_keyword: "**"}.get(parameter.kind, "")
        if parameter.kind is kinds.keyword_only and not any(p.startswith("*") for p in parts):
            parts.append("*")
        annotation = f": {parameter.annotation}" if parameter.annotation else ""
        default = f" = {parameter.default}" if parameter.default and not stars else ""
        parts.append(f"{stars}{parameter.name}{annotation}{default}")
    if count := sum(parameter.kind is kinds.positional_only for parameter in parameters):
        parts.insert(count, "/")

    result = f" -> {returns}" if returns else ""
    text = f"{name}({', '.join(parts)}){result}"
    if len(text) > LINE_LENGTH:
        text = "".join([f"{name}(\n", *(f"    {part},\n" for part in parts), f"){result}"])
    return ["```python", text, "```", ""]


def function_entry(function, name):
    return [*signature(name, function.parameters, function.returns), description(function), ""]


def attribute_table(attributes):
    if not attributes:
        return []
    lines = ["| Attribute | Type | Meaning |", "|---|---|---|"]
    for attribute in attributes:
        annotation = f"`{attribute.annotation}`" if attribute.annotation else ""
        cells = f"`{attribute.name}`", annotation, " ".join(description(attribute).split())
        lines.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
    return [*lines, ""]


def constructor_parameters(cls):
    """None if users do not call it, or it is that of a base."""
    if "NamedTuple" in map(str, cls.bases):
        fields = [item for item in cls.attributes.values() if "property" not in item.labels]
        return [
            griffe.Parameter(field.name, annotation=field.annotation, default=field.value)
            for field in fields
        ]
    if "__init__" in cls.members and cls.path != LOADED_POLICY_CLASS:
        return cls.members["__init__"].parameters
    return None


def class_entry(name, cls):
    is_private = name.startswith(PAGES["api_toolkit.md"]) and f"\n{name}(" not in surface()
    parameters = None if is_private else constructor_parameters(cls)
    lines = [] if parameters is None else signature(name, parameters)
    bases = [base for base in public_names() if find(base) in cls.resolved_bases]
    if bases:
        lines += [f"Subclass of {' and '.join(map(link, bases))}.", ""]
    # An algorithm is described at the top of its file.
    lines += [description(cls) or description(cls.module), ""]

    own = {}
    shared = {}  # with another public class, through a private base
    for member in public_names()[name]:
        defined = definition(cls, member)
        owner = home(member, defined)
        if owner == name:
            own[member] = defined
        elif not any(member in public_names()[base] for base in bases):
            shared.setdefault(owner, []).append(f"`{member}`")

    # A field gets a row if there is more to say than the signature does.
    for parameter in parameters or ():
        field = cls.members.get(parameter.name)
        if field and field.is_attribute:
            own.pop(field.name, None)
            if description(field):
                own[field.name] = field

    attributes = [item for item in own.values() if item.is_attribute]
    lines += attribute_table(sorted(attributes, key=lambda item: item.lineno))
    prefix = "policy" if name == LOADED_POLICY else cls.name
    for method in (item for item in own.values() if item.is_function):
        lines += function_entry(method, f"{prefix}.{method.name}")
    for owner, members in shared.items():
        lines += [f"It shares these with {link(owner)}: {', '.join(members)}.", ""]
    return lines


def package_section(package):
    names = [name for name in public_names() if name.rpartition(".")[0] == package]
    names.sort(key=lambda name: (title(name)[0].isupper() and name != LOADED_POLICY, name.lower()))
    lines = [f"## {package}", "", " · ".join(map(link, names)), ""]
    for name in names:
        item = find(name)
        entry = class_entry(name, item) if item.is_class else function_entry(item, name)
        lines += [f"### {title(name)}", "", *entry]
    return lines


def page(file_name):
    lines = [INTRODUCTIONS[file_name]]
    for package in PAGES[file_name]:
        lines += package_section(package)
    return re.sub(r"\n{3,}", "\n\n", "\n".join([*lines, "---", "", FOOTER, ""]))


if __name__ == "__main__":
    for file_name in PAGES:
        (ROOT / "docs" / file_name).write_text(page(file_name))
