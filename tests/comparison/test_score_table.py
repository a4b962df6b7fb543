from pathlib import Path

from markdown_it import MarkdownIt

from tests.fakes.stored_runs import store_scores


def latex_rows():
    lines = Path("report/table.tex").read_text().splitlines()
    return [line.removesuffix(r" \\").split(" & ") for line in lines if line.endswith(r" \\")]


def bold_methods():
    heading, row = latex_rows()
    return [method for method, cell in zip(heading, row, strict=True) if "mathbf" in cell]


def test_the_best_is_bold_with_those_that_cannot_be_told_from_it(report):
    store_scores("best", [9, 10, 11])
    store_scores("noisy", [0, 6, 12])  # p = 0.37
    store_scores("worse", [6, 7, 8])  # p = 0.02, though the two intervals overlap
    report()
    assert latex_rows() == [
        ["Task", "best", "noisy", "worse"],
        ["game", r"$\mathbf{10.0} \pm 2.5$", r"$\mathbf{6.0} \pm 14.9$", r"$7.0 \pm 2.5$"],
    ]
    markdown = Path("report/table.md").read_text()
    assert "| game | **10.0** ± 2.5 | **6.0** ± 14.9 | 7.0 ± 2.5 |" in markdown
    assert "Welch's t-test" in markdown and "the mean of 3 seeds" in markdown
    report("outputs --transpose")
    assert [row[0] for row in latex_rows()] == ["Method", "best", "noisy", "worse"]


def test_the_lowest_is_best_where_the_objective_or_the_flag_says_so(report):
    store_scores("high", [2, 2], direction="min")
    store_scores("low", [1, 1], direction="min")
    for flags in ("", "--figure objective", "--figure return"):
        report(f"outputs {flags}")
        assert bold_methods() == ["low"] and latex_rows()[1][0] == r"game $\downarrow$"
    report("outputs --direction max")
    assert bold_methods() == ["high"]


def test_one_seed_is_not_tested_and_a_lone_method_is_not_bold(report):
    store_scores("a", [3, 3])
    store_scores("b", [-1])
    store_scores("a", [5], task="other")
    report()
    assert latex_rows()[1:] == [
        ["game", r"$\mathbf{3.00} \pm 0.00$", r"$-1.00^\dagger$"],
        ["other", "$5.00$", "--"],
    ]


def test_a_worse_mean_never_reads_the_same_as_the_best(report):
    store_scores("a", [1000.3, 1000.3])
    store_scores("b", [1000.1, 1000.1])
    report()
    assert latex_rows()[1][1:] == [r"$\mathbf{1000.3} \pm 0.0$", r"$1000.1 \pm 0.0$"]


def test_names_stay_text_in_latex_and_markdown(report):
    store_scores("_a_ 5% & #1 $x$ |y| <b>", [1], task="*t* --λ")
    out, _ = report()
    escaped = r"\_a\_ 5\% \& \#1 \$x\$ \textbar{}y\textbar{} \textless{}b\textgreater{}"
    assert latex_rows() == [["Task", escaped], [r"{*}t{*} -{}-$\lambda$", "$1.00$"]]
    page = MarkdownIt().enable("table").render(Path("report/table.md").read_text())
    assert ">_a_ 5% &amp; #1 $x$ |y| &lt;b&gt;</th>" in page and "<td>*t* --λ</td>" in page
    assert "pdfLaTeX" not in out
    assert "pdfLaTeX may lack characters of Игра" in report("outputs --task '*t* as Игра'")[0]
