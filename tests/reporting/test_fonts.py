import warnings

import matplotlib
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.t2CharStringPen import T2CharStringPen
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager
from matplotlib.figure import Figure

from runner.reporting.fonts import Fonts

RARE = "\U0010fff0"  # for private use, so that no font of the machine has it


@pytest.fixture
def install(monkeypatch, tmp_path):
    """Makes a font with the rare character, after matplotlib has listed the machine's fonts."""
    paths = []
    manager = font_manager.fontManager
    monkeypatch.setattr(manager, "ttflist", list(manager.ttflist))
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: paths)

    def make(family, is_truetype):
        builder = FontBuilder(1000, isTTF=is_truetype)
        names = [".notdef", "rare"]
        builder.setupGlyphOrder(names)
        builder.setupCharacterMap({ord(RARE): "rare"})
        pen = TTGlyphPen(None) if is_truetype else T2CharStringPen(600, None)
        pen.moveTo((0, 0))
        pen.lineTo((300, 600))
        pen.lineTo((600, 0))
        pen.closePath()
        if is_truetype:
            builder.setupGlyf(dict.fromkeys(names, pen.glyph()))
        else:
            builder.setupCFF(family, {}, dict.fromkeys(names, pen.getCharString()), {})
        builder.setupHorizontalMetrics(dict.fromkeys(names, (600, 0)))
        builder.setupHorizontalHeader(ascent=800, descent=-200)
        builder.setupNameTable({"familyName": family, "styleName": "Regular", "psName": family})
        builder.setupOS2()
        builder.setupPost()
        paths.append(str(tmp_path / f"{family}.ttf"))
        builder.save(paths[-1])

    yield make
    manager._findfont_cached.cache_clear()


def draw(fonts, text):
    with warnings.catch_warnings(), matplotlib.rc_context(fonts.style):
        warnings.simplefilter("error")
        figure = Figure((1, 1))
        figure.text(0, 0, fonts.drawable(text))
        figure.savefig("text.png")


def test_a_character_that_no_font_has_is_drawn_as_its_code_point():
    fonts = Fonts(["Наш", f"a{RARE}"])
    assert fonts.drawable(f"Наш {RARE}{RARE}") == "Наш [U+10FFF0 U+10FFF0]"
    (note,) = fonts.notes()
    assert f"can draw all of a{RARE}, so" in note
    draw(fonts, f"$^$ {RARE}")


def test_an_installed_font_is_used_and_truetype_comes_first(install):
    install("Cubic", is_truetype=False)
    fonts = Fonts([RARE])
    assert fonts.style["pdf.fonttype"] == 3 and "Cubic is no TrueType font" in fonts.notes()[0]

    install("Quadratic", is_truetype=True)
    fonts = Fonts([RARE])
    assert fonts.families[-1] == "Quadratic" and fonts.style["pdf.fonttype"] == 42
    assert fonts.drawable(RARE) == RARE and not fonts.notes()
    draw(fonts, RARE)
