"""The base of a game that is written for one copy, as plain loops which numba compiles."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from runner.core.annotations import signature
from runner.core.errors import InputError, RunError
from runner.core.spec import Spec
from runner.core.stored import stored_state_dict
from runner.core.trees import Array, Tree, tree_map
from runner.core.view import Outcome, View
from runner.games.compiled import messages
from runner.games.compiled.copies import VIEW_DEFAULTS, Copies, parts
from runner.games.compiled.interpreter import interpret
from runner.games.compiled.spot_check import SpotCheck
from runner.games.compiled.stream import Stream

# The methods that the runner calls on a game, with their parameters.
RESERVED = {"reset": ["rows"], "step": ["actions", "rows"], "render": [], "close": []}


@stored_state_dict("compiled_game", "state", "streams", "view")
class CompiledGame(ABC):
    """A batched game whose subclass gives the rules of one copy: `start`, `play` and `observe`.

    numba compiles the rules into one loop over the copies. The subclass's constructor passes on:

    - `copies`, `rng`: the number of copies and the generator, as the runner gives them.
    - `spec`: the agents and their spaces.
    - `state`: the attributes that the rules change, by name, as one copy's initial numbers and
      arrays. Every copy gets its own.
    - `infos`: the names of the infos that `play` gives, beside those of `spec.infos`.

    The rules may also read the game's other numbers and arrays, call its methods and plain
    functions, and draw from `self.rng`. Outside the rules, as in `render`, the attributes in
    `state` are those of the first copy. What is written to them before the first reset, as in the
    constructor, reaches every copy.

    With `jit = False` in the class, the rules run as plain Python, for a debugger.
    """

    jit = True

    def __init__(
        self,
        copies: int,
        rng: np.random.Generator,
        spec: Spec,
        state: Mapping[str, Any],
        infos: Iterable[str] = (),
    ) -> None:
        self.spec = spec
        for name in RESERVED:
            if hasattr(self, name):
                _check_reserved(self, name, getattr(self, name))
        initial = {name: _checked_state(self, name, value) for name, value in state.items()}
        info_names = [*(text.rsplit(":", 1)[0] for text in spec.infos), *infos]
        # The only private name of this class, so that a subclass is free to choose its own.
        self._compiled_copies = Copies(copies, rng, spec, initial, info_names)
        if not type(self).observe.__module__.startswith("runner."):  # ours need no checking
            self._compiled_copies.spot_check = SpotCheck()

    @abstractmethod
    def start(self) -> None:
        """Set the state to the beginning of an episode."""

    @abstractmethod
    def play(self, actions: Any, outcome: Any) -> None:
        """Play one tick with `actions[A, ...]`, and write what comes of it to `outcome`.

        That has `reward[A]`, which begins at 0; `terminated[A]`, `truncated[A]` and `done`, which
        begin as False; and `info[name][A]`, which begins as NaN. A is the number of agents. If
        they differ in their spaces, `actions` has an entry for each of `spec.groups`.
        """

    @abstractmethod
    def observe(self, view: Any) -> None:
        """Write what the agents see to `view`, after every `start` and `play`.

        That has `obs[A, ...]` and `state`, which begin at 0; and `acts[A]`, `alive[A]` and
        `legal[A, choices]`, which begin as True. `state` needs a `state_space` in the spec, and
        `legal` needs `masked=True`. `obs` and `legal` come by group, as `actions` do.
        """

    @property
    def rng(self) -> Stream:
        """The random generator of this copy, which draws one number at a time.

        It has `random()`, `uniform(low, high)`, `integers(low, high=None)`,
        `normal(loc=0.0, scale=1.0)` and `shuffle(array)`, which mean what numpy's do.
        """
        copies = self._compiled_copies
        return Stream(copies.streams[copies.current])

    def reset(self, rows: Array) -> View:
        """Start an episode in the copies where `rows[E]` is set, and return the view of all.

        Each episode gets a random stream of its own, seeded from the constructor's `rng`.
        The next `reset` or `step` overwrites the arrays that this returns.
        """
        copies = self._compiled_copies
        copies.streams[rows, 0] = copies.seeds.random_raw(np.count_nonzero(rows))
        _run_rules(self, rows, starting=True)
        return copies.outcome.view

    def step(self, actions: Tree, rows: Array) -> Outcome:
        """Play `actions[E, A, ...]` in the copies where `rows[E]` is set, and return the outcome.

        The next `reset` or `step` overwrites the arrays that this returns.
        """
        self._compiled_copies.set_actions(actions)
        _run_rules(self, rows, starting=False)
        return self._compiled_copies.outcome

    def state_dict(self) -> dict[str, Any]:
        """What a checkpoint stores: the `state`, the random `streams` and the `view` of all copies.

        The view is needed because a reset leaves that of the other copies as it is.
        """
        copies = self._compiled_copies
        copies.share_initial_state()
        view = parts(copies.outcome.view, VIEW_DEFAULTS)
        return {"state": copies.state, "streams": copies.streams, "view": view}

    def load_state_dict(self, stored: Mapping[str, Any]) -> None:
        """Restore what `state_dict` returned. A part that is `None` stays as it is.

        Raises an `InputError` if the arrays of `state` have other names, shapes or dtypes now.
        """
        copies = self._compiled_copies
        if _shapes(stored["state"]) != _shapes(copies.state):
            raise InputError(
                f"The checkpoint has the game's state as {_shapes(stored['state'])}, but "
                f"{type(self).__name__} now has {_shapes(copies.state)}. Resume with the game as "
                "it was, or start a new run with team.load=RUN."
            )
        for name, arrays in self.state_dict().items():
            if stored[name] is not None:
                tree_map(np.copyto, arrays, stored[name])
        copies.has_begun = True
        copies.run = None  # a subclass's attributes are restored next

    def __getattr__(self, name: str) -> Any:
        copies = vars(self).get("_compiled_copies")
        if copies and name in copies.state:
            return copies.state[name][copies.current]
        hint = "" if copies else ". Call super().__init__ in its constructor first"
        raise AttributeError(f"{type(self).__name__} has no attribute {name}{hint}")

    def __setattr__(self, name: str, value: Any) -> None:
        copies = vars(self).get("_compiled_copies")
        if copies and name in copies.state:
            copies.set_state(name, value)
            return
        if name == "rng":
            raise InputError("A CompiledGame has its own self.rng. Pass rng to super().__init__.")
        if name in RESERVED:
            _check_reserved(self, name, value)
        if copies and copies.in_rules:
            if hasattr(self, name):
                raise InputError(messages.not_in_state(f"self.{name}"))
            raise InputError(messages.missing("self", name, copies.state))
        if copies:
            copies.run = None  # the rules may read this attribute
        super().__setattr__(name, value)


def precompile(game: object) -> None:
    """If it is a compiled game, compile it now: its first call may be under a time limit."""
    if isinstance(game, CompiledGame) and game.jit:
        _compile(game)


def _run_rules(game: CompiledGame, rows: Array, starting: bool) -> None:
    """Start or play the copies in `rows[E]`, and observe them."""
    copies = game._compiled_copies
    copies.share_initial_state()
    copies.has_begun = True
    copies.rows[:] = rows
    if not game.jit:
        interpret(game, copies, starting)
    else:
        _run_compiled(game, copies, starting)
    if copies.spot_check:
        copies.spot_check.after_rules(game, copies)


def _run_compiled(game: CompiledGame, copies: Copies, starting: bool) -> None:
    run = copies.run or _compile(game)
    try:
        run(starting)
    except IndexError:
        rules = f"{type(game).__name__}.{'start' if starting else 'play'}"
        raise RunError(
            f"an index is out of bounds in {rules}, or in the observe that follows it. To see "
            "the line, set jit = False in the class, which runs it as plain Python."
        ) from None


def _compile(game: CompiledGame) -> Callable[[bool], None]:
    from runner.games.compiled.loop import compile_rules  # only now, as it imports numba

    copies = game._compiled_copies
    copies.run = compile_rules(game, copies)
    return copies.run


def _check_reserved(game: CompiledGame, name: str, value: Any) -> None:
    """A subclass may have such a name only for the method that the runner expects."""
    if callable(value):
        parameters = signature(value).parameters.values()
        required = [
            parameter.name
            for parameter in parameters
            if parameter.default is parameter.empty
            and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        ]
        takes_any = any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters)
        if required == RESERVED[name] or (takes_any and not required):
            return
    raise _reserved_error(game, name)


def _reserved_error(game: CompiledGame, name: str) -> InputError:
    return InputError(
        f"{type(game).__name__} uses the name {name}, which is reserved for the method "
        f"{name}({', '.join(RESERVED[name])}) that the runner calls. Rename yours."
    )


def _checked_state(game: CompiledGame, name: str, value: Any) -> Array:
    title = type(game).__name__
    if name in RESERVED:
        raise _reserved_error(game, name)
    if name in vars(game) or hasattr(type(game), name):
        raise InputError(f"{title} has {name} both in its state and as an attribute. Rename one.")
    array = np.asarray(value, order="C")
    if array.dtype.kind not in "biufc":
        raise InputError(f"{title}'s state {name} must be a number or an array of numbers.")
    return array


def _shapes(arrays: Mapping[str, Array]) -> dict[str, str]:
    return {name: f"{array.dtype}{list(array.shape)}" for name, array in arrays.items()}
