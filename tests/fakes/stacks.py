"""Overrides for small learners with several optional parts at once, so that one run tries many."""

from tests.fakes.harness import ROOT, defaults, eager

EXAMPLES = ROOT / "docs" / "examples"
CURIOUS = f"algorithm={EXAMPLES}/curiosity.py:CuriousPPO"
DUAL_CLIP = f"algorithm={EXAMPLES}/dual_clip.py:DualClipPPO"
MIXER = f"mixer={EXAMPLES}/soft_min.py:SoftMinMixer"
NETWORK = f"network={EXAMPLES}/my_network.py:Residual"
ORCHARD = f"env=custom env.game={EXAMPLES}/my_orchard.py:Orchard"
RING = f"env=gymnasium env.id={EXAMPLES}/my_entities.py:Ring"


def small(learner, keys="", team="team"):
    """A learner that makes a few cheap updates within 24 steps. `keys` are without their team."""
    is_on_policy = "epochs" in defaults(learner)
    cheap = "epochs=1 minibatches=2" if is_on_policy else "warmup=8 batch=8 updates_per_step=0.1"
    changes = [f"{team}.{key}" for key in f"hidden=[8] {cheap} {keys}".split()]
    return " ".join([eager(learner, team), *changes])
