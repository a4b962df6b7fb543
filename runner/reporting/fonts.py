"""Lets matplotlib draw names in any script, with whichever installed fonts have their glyphs."""

import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font

REGULAR_WEIGHT = 400
# Last Resort has a box for every character, and the others are matplotlib's fonts for formulas.
UNFIT_FAMILIES = ("Last Resort", "LastResort", "cm", "STIXNonUnicode", "STIXSize")
SHAPING_RELEASE = (3, 11)  # from which matplotlib joins letters and sets them from right to left


class Fonts:
    """The fonts for a set of texts. Draw and save under `style`, with each text made `drawable`.

    A character that no font has is drawn as its code point, such as `[U+65B9]`. Empty boxes would
    make different names look the same.
    """

    def __init__(self, texts: Iterable[str]) -> None:
        self.texts = list(dict.fromkeys(texts))
        self.families: list[str] = list(matplotlib.rcParams["font.family"])
        self.missing = set("".join(self.texts))
        self.missing -= _characters_in(findfont(FontProperties()), self.missing)
        self.postscript_families: list[str] = []  # those that have no TrueType outlines
        if any(map(_is_visible, self.missing)):
            self._add_fallbacks()

    @property
    def style(self) -> Any:
        """Settings for `matplotlib.rc_context`."""
        return {
            "font.family": self.families,
            "text.parse_math": False,  # a $ in a name is no formula
            "text.usetex": False,
            # Publishers ask for TrueType (42), but other outlines are valid only as Type 3.
            "pdf.fonttype": 3 if self.postscript_families else 42,
        }

    def drawable(self, text: str) -> str:
        """The text, with code points for the characters that no font has."""
        parts: list[str] = []
        for is_missing, characters in groupby(text, lambda character: character in self.missing):
            if not is_missing:
                parts += characters
            elif codes := [f"U+{ord(each):04X}" for each in characters if _is_visible(each)]:
                parts.append(f"[{' '.join(codes)}]")
        return "".join(parts)

    def notes(self) -> list[str]:
        """What the figures cannot show as it should be, and the fix."""
        notes = []
        lacking = {character for character in self.missing if _is_visible(character)}
        if names := [text for text in self.texts if lacking & set(text)]:
            notes.append(
                f"No installed font can draw all of {', '.join(names)}, so the figures show code "
                "points such as [U+65B9]. Install a TrueType font that has these characters (for "
                "emoji, a black one such as Symbola), or use other names."
            )
        if self.postscript_families:
            notes.append(
                f"{', '.join(self.postscript_families)} is no TrueType font, so the PDFs have Type "
                "3 fonts, which some publishers refuse. Install a TrueType font for that script."
            )
        names = [text for text in self.texts if any(map(_needs_shaping, text))]
        if names and matplotlib.__version_info__[:2] < SHAPING_RELEASE:
            notes.append(
                f"This matplotlib cannot join or order the letters of {', '.join(names)}. "
                "Upgrade it: pip install 'matplotlib>=3.11'"
            )
        return notes

    def _add_fallbacks(self) -> None:
        """Add TrueType fonts before others, and of each kind the one that helps most first."""
        offers = {family: _characters_in(path, self.missing) for family, path in _installed()}
        while useful := [family for family in offers if offers[family] & self.missing]:
            truetype = [family for family in useful if _is_truetype(family)]
            best = max(truetype or useful, key=lambda family: len(offers[family] & self.missing))
            self.families.append(best)
            self.missing -= offers[best]
            if not truetype:
                self.postscript_families.append(best)


def _installed() -> Iterator[tuple[str, str]]:
    """The name and the file of each family that has a regular face. Sans-serif ones come first."""
    # matplotlib lists the fonts only once, so it does not know of those that were installed since.
    known = {entry.fname for entry in fontManager.ttflist}
    for path in sorted(set(font_manager.findSystemFonts()) - known):
        with suppress(OSError, RuntimeError, ValueError):  # damaged, or a font of colour bitmaps
            fontManager.addfont(path)
    families = {
        entry.name
        for entry in fontManager.ttflist
        if (entry.style, entry.weight) == ("normal", REGULAR_WEIGHT)
        and not entry.name.startswith(UNFIT_FAMILIES)
    }
    for family in sorted(families, key=lambda name: ("Sans" not in name, "Mono" in name, name)):
        with suppress(ValueError):  # it has been uninstalled
            yield family, _file_of(family)


def _file_of(family: str) -> str:
    return findfont(FontProperties(family=[family]), fallback_to_default=False)


def _characters_in(path: str, characters: set[str]) -> set[str]:
    font = get_font(path)
    if not font.scalable:
        return set()
    return {character for character in characters if font.get_char_index(ord(character))}


def _is_truetype(family: str) -> bool:
    maximum_profile = get_font(_file_of(family)).get_sfnt_table("maxp")
    return maximum_profile is not None and maximum_profile["version"][0] == 1  # else it is CFF


def _is_visible(character: str) -> bool:
    """Joiners, marks of direction and variation selectors have no shape of their own."""
    is_selector = unicodedata.name(character, "").startswith("VARIATION SELECTOR")
    return unicodedata.category(character) != "Cf" and not is_selector


def _needs_shaping(character: str) -> bool:
    is_right_to_left = unicodedata.bidirectional(character) in ("R", "AL")
    return is_right_to_left or "VOWEL SIGN" in unicodedata.name(character, "")
