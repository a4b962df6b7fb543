import numpy as np
import pytest
from gymnasium import spaces

import runner
from runner.inference.raw_observations import ObservationError, ObservationReader

POINT = spaces.Box(-1, 1, (2,))
PARTS = spaces.Dict(agent=POINT, target=spaces.Discrete(3))
GOOD = {"agent": [0, 1], "target": 2}


def reader(agents, space=PARTS, strict=False):
    actions = dict.fromkeys(agents, spaces.Discrete(3))
    spec = runner.Spec(dict.fromkeys(agents, space), actions, masked=True)
    return ObservationReader(spec, strict)


@pytest.mark.parametrize(
    ("obs", "info", "field", "message"),
    [
        (
            GOOD | {"agent": [0, np.nan]},
            None,
            "observations.b",
            r"\['agent'\] of 'b' has NaN at \[1\]",
        ),
        (GOOD | {"agent": [1e300, 0]}, None, "observations.b", "a number beyond float32"),
        (GOOD | {"agent": [0]}, None, "observations.b", r"\['agent'\] of 'b' has the shape \(1,\)"),
        (GOOD | {"target": np.nan}, None, "observations.b", r"\['target'\] of 'b' has nan"),
        (GOOD | {"target": 3}, None, "observations.b", "outside its space"),
        ({"agent": [0, 1]}, None, "observations.b", r"\['target'\] is missing"),
        (GOOD, {"action_mask": [1, 0]}, "infos.b.action_mask", "2 entries for 3 choices"),
        (GOOD, {"action_mask": [1, None, 0]}, "infos.b.action_mask", "for 'b'"),
        (GOOD, {"action_mask": [1, np.nan, 0]}, "infos.b.action_mask", "finite numbers"),
        (GOOD | {"action_mask": ["0"] * 3}, None, "observations.b.action_mask", "not booleans"),
    ],
)
def test_a_fault_names_the_agent_and_the_field(obs, info, field, message):
    with pytest.raises(ObservationError, match=message) as caught:
        reader("ab").read({"a": GOOD, "b": obs}, {"b": info})
    assert caught.value.field == field


def test_other_ids_are_ignored_unless_it_is_strict():
    assert reader("12").read({1: GOOD, "c": None}, {"c": {}}).ids == {"1": 1}
    with pytest.raises(runner.InputError, match="observations have the key 'c'"):
        reader("ab", strict=True).read({"a": GOOD, "c": GOOD})
    with pytest.raises(runner.InputError, match="infos have the key 'c'"):
        reader("ab", strict=True).read({"a": GOOD}, {"c": {}})


@pytest.mark.parametrize(("agents", "space"), [("ab", PARTS), ("a", PARTS), ("a", POINT)])
@pytest.mark.parametrize("observations", [{}, {"c": GOOD}])
def test_a_dict_with_none_of_its_agents_is_an_error(agents, space, observations):
    with pytest.raises(runner.InputError, match="none is an agent of this policy"):
        reader(agents, space).read(observations)


@pytest.mark.parametrize("agent", ["a", "agent"])
def test_a_team_of_one_tells_a_bare_dict_from_a_dict_by_agent(agent):
    read = reader([agent], strict=True).read
    assert read(GOOD).ids is None
    assert read({"observation": GOOD, "action_mask": [0, 1, 0]}).ids is None
    assert read({agent: GOOD}).ids == {agent: agent}


def test_an_info_is_found_whether_its_id_is_a_number_or_text():
    observed = reader("12", strict=True).read({1: GOOD}, {"1": {"action_mask": [0, 1, 0]}})
    assert observed.rows["1"].legal[0].tolist() == [False, True, False]
