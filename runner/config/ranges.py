"""Types for numeric parameters, with the range that each must lie in."""

from typing import Annotated

from annotated_types import Ge, Gt, Le, MaxLen

Count = Annotated[int, Ge(1)]
NonNegativeInt = Annotated[int, Ge(0)]
# Numbers of things that each take memory or a process. Real use stays far below these limits.
Few = Annotated[int, Ge(1), Le(1_000)]  # agents, networks, processes
FewOrZero = Annotated[int, Ge(0), Le(1_000)]
Many = Annotated[int, Ge(1), Le(100_000)]  # copies, and steps of one sequence or epoch
Width = Annotated[int, Ge(1), Le(16_384)]  # of a layer
Layers = Annotated[tuple[Width, ...], MaxLen(100)]
MAX_EPISODES = 10**8  # in a test
MAX_VARIANTS = 100  # of a run's game, in flow.test_on and in flow.stages
MAX_MEMBERS = 10_000  # of a pool
TestSize = Annotated[int, Ge(0), Le(MAX_EPISODES)]
MatchSize = Annotated[int, Ge(1), Le(MAX_EPISODES)]
Positive = Annotated[float, Gt(0)]
NonNegative = Annotated[float, Ge(0)]
PositiveFraction = Annotated[float, Gt(0), Le(1)]
Fraction = Annotated[float, Ge(0), Le(1)]
