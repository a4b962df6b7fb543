"""Renames, orders and picks the methods and tasks, as `--method` and `--task` ask."""

import difflib
import re
from collections import Counter
from collections.abc import Sequence

from runner.comparison.groups import Group
from runner.core.errors import InputError
from runner.core.shell import shell_word

MAX_LISTED = 12  # names in an error


def relabel(
    groups: Sequence[Group], methods: Sequence[str], tasks: Sequence[str], only: bool
) -> tuple[list[Group], list[str]]:
    """Rename the groups. Each of `methods` and `tasks` is `NAME` or `NAME as LABEL`.

    Returns the groups in their new order, and the labels of the methods that were named.
    """
    method_labels = _labels("method", methods, [group.method for group in groups])
    task_labels = _labels("task", tasks, [group.task for group in groups])
    if only:
        groups = [group for group in groups if group.method in method_labels or not methods]
        groups = [group for group in groups if group.task in task_labels or not tasks]
        if not groups:
            raise InputError("--only leaves no run: no named method was run on a named task.")

    old_tasks = dict.fromkeys(group.task for group in groups)
    for label, count in Counter(task_labels.get(task, task) for task in old_tasks).items():
        if count > 1:
            raise InputError(f"--task gives {count} tasks the name {label}. Name them apart.")
    for group in groups:
        group.method = method_labels.get(group.method, group.method)
        group.task = task_labels.get(group.task, group.task)
    for (task, method), count in Counter((group.task, group.method) for group in groups).items():
        if count > 1:
            raise InputError(
                f"--method gives {count} methods on {task} the name {method}. Name them apart."
            )

    method_order = list(dict.fromkeys(method_labels.values()))
    task_order = list(dict.fromkeys([*task_labels.values(), *(group.task for group in groups)]))
    ordered = sorted(groups, key=lambda group: position(group.method, method_order))
    ordered.sort(key=lambda group: task_order.index(group.task))
    return ordered, method_order


def position(name: str, order: Sequence[str]) -> int:
    """A sort key that puts the names of `order` first, and leaves the others as they are."""
    return order.index(name) if name in order else len(order)


def _labels(kind: str, requests: Sequence[str], names: Sequence[str]) -> dict[str, str]:
    """The label of each name that is asked for, in the order of the requests."""
    names = list(dict.fromkeys(names))
    labels: dict[str, str] = {}
    for request in requests:
        pattern, separator, label = f"{request} ".partition(" as ")
        if request in names:  # a name may itself have the word "as"
            pattern, separator = request, ""
        label = " ".join(label.split())
        if not pattern.strip() or (separator and not label):
            raise InputError(f"--{kind} {shell_word(request)} should be NAME or 'NAME as LABEL'.")
        name = _match(kind, pattern.strip(), names)
        if name in labels:
            raise InputError(f"--{kind} names {name} twice. Drop one of them.")
        labels[name] = label if separator else name
    return labels


def _match(kind: str, pattern: str, names: Sequence[str]) -> str:
    """The name that is `pattern`, or else the only one that has all of its words."""
    if pattern in names:
        return pattern
    # The words may be written as they were for marl-run, such as team=mappo or +team.weight=0.1.
    words = {re.sub(r"^\+*((team|env)[.=])?", "", word) for word in pattern.split()}
    matches = [name for name in names if words == set(name.split())]
    matches = matches or [name for name in names if words <= _words_of(name)]
    if len(matches) == 1:
        return matches[0]
    flag = f"--{kind} {shell_word(pattern)}"
    if matches:
        raise InputError(
            f"{flag} matches {len(matches)} {kind}s. Add a word that tells them apart:"
            f"{_listed(matches)}"
        )
    nearest_first = sorted(names, key=lambda name: -_likeness(pattern, name))
    raise InputError(
        f"{flag} matches no {kind}. Give words of its name, and ' as LABEL' to rename it. "
        f"The nearest are:{_listed(nearest_first)}"
    )


def _words_of(name: str) -> set[str]:
    """Its words, and the ends of those such as `algorithm=anchored:Anchored`."""
    words = set(name.split())
    values = {word.partition("=")[2] for word in words}
    classes = {re.split(":|->", value)[-1] for value in values}
    return words | values | classes


def _likeness(pattern: str, name: str) -> float:
    return max(
        difflib.SequenceMatcher(None, pattern.lower(), text.lower()).ratio()
        for text in (name, *_words_of(name))
    )


def _listed(names: Sequence[str]) -> str:
    lines = "".join(f"\n  {name}" for name in names[:MAX_LISTED])
    return lines if len(names) <= MAX_LISTED else f"{lines}\n  and {len(names) - MAX_LISTED} more"
