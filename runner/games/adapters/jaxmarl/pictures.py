"""Video frames of JaxMARL's games, from one copy's state in numpy."""

import io
import textwrap
from contextlib import redirect_stdout
from typing import Any

import jax
import numpy as np

from runner.core.trees import Array
from runner.games.canvas import GREY, PALE, Canvas, side_colour

TILE_PIXELS = 48


def rendered(env: Any, state: Any) -> Array | str | None:
    """What the game's own `render(state)` returns, or else what it prints."""
    if not hasattr(env, "render"):
        return None
    with redirect_stdout(io.StringIO()) as printed:
        picture = env.render(jax.device_put(state))
    if picture is None:
        return printed.getvalue() or None
    return picture if isinstance(picture, str) else np.asarray(picture)


def battle(env: Any, state: Any) -> Array:
    """SMAX's units, each with the letter of its type, below a bar for its health."""
    centre = complex(env.map_width, env.map_height) / 2
    canvas = Canvas(max(centre.real, centre.imag), centre)
    radii = np.asarray(env.unit_type_radiuses)[state.unit_types]
    healths = state.unit_health / np.asarray(env.unit_type_health)[state.unit_types]
    for unit in np.argsort(state.unit_alive, kind="stable"):  # the living hide the dead
        position = complex(*state.unit_positions[unit])
        radius = float(radii[unit])
        if not state.unit_alive[unit]:
            canvas.disc(position, radius, PALE)
            continue
        canvas.disc(position, radius, side_colour(int(state.unit_teams[unit])))
        canvas.text(position, env.unit_type_shorthands[state.unit_types[unit]], 2 * radius, "white")
        corner = position + complex(-radius, radius + 0.1)
        length = 2 * radius * healths[unit]
        canvas.polygon([corner + step for step in (0, length, length + 0.15j, 0.15j)], GREY)
    return canvas.frame()


def kitchen(env: Any, state: Any) -> Array:
    """Overcooked, as JaxMARL draws it. Its public methods draw only to a window or a file."""
    from jaxmarl.viz.overcooked_visualizer import OvercookedVisualizer  # it imports pyplot

    padding = (len(state.maze_map) - env.height) // 2
    grid = state.maze_map[padding:-padding, padding:-padding]
    return OvercookedVisualizer._render_grid(
        grid, TILE_PIXELS, agent_dir_idx=state.agent_dir_idx, agent_inv=state.agent_inv
    )


def particles(env: Any, state: Any) -> Array:
    """MPE's landmarks in grey, and its agents in a colour for each role."""
    canvas = Canvas(max(1.5, float(np.abs(state.p_pos).max())))
    roles = [agent.rpartition("_")[0] for agent in env.agents]
    distinct = list(dict.fromkeys(roles))
    colours = [side_colour(distinct.index(role)) for role in roles]
    colours += [GREY] * (len(state.p_pos) - len(roles))
    radii = np.asarray(env.rad)
    for entity in reversed(range(len(colours))):  # the agents hide the landmarks
        canvas.disc(complex(*state.p_pos[entity]), float(radii[entity]), colours[entity])
    return canvas.frame()


def cards(env: Any, state: Any) -> str:
    """Hanabi's table as text. JaxMARL's own `render` is slow, as it computes in JAX."""

    def name(colours: Array, ranks: Array) -> str:
        colour = env.color_map[colours.argmax()] if colours.any() else "?"
        return f"{colour}{ranks.argmax() + 1 if ranks.any() else '?'}"

    def names(pile: Array) -> list[str]:
        return [name(card.any(1), card.any(0)) for card in pile if card.any()]

    heights = zip(env.color_map, state.fireworks.sum(1), strict=True)
    lines = [
        f"Move {state.step}  Score {state.score}  Deck {state.deck.sum():.0f}",
        f"Hints {state.info_tokens.sum()}  Lives {state.life_tokens.sum():.0f}",
        "Played   " + " ".join(f"{colour}{height:.0f}" for colour, height in heights),
    ]
    for seat, hand in enumerate(state.player_hands):
        marker = "  <- to move" if state.cur_player_idx[seat] else ""
        hints = list(map(name, state.colors_revealed[seat], state.ranks_revealed[seat]))
        lines += ["", f"Player {state.seat_order[seat]} {' '.join(names(hand))}{marker}"]
        lines.append("  told   " + " ".join(hints[: len(names(hand))]))
    lines += ["", *textwrap.wrap("Discards " + " ".join(sorted(names(state.discard_pile))), 36)]
    return "\n".join(lines)
