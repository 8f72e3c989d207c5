"""The commands and the code in the documentation run as written, and its links resolve."""

import re
import shutil
from pathlib import Path

import pytest

from tests.support.docs import REPOSITORY_ROOT, read_code_blocks, read_page, run_shell

PAGES = ["README.md", *(f"docs/{path.name}" for path in sorted(REPOSITORY_ROOT.glob("docs/*.md")))]


@pytest.fixture
def example_files(empty_working_directory):
    shutil.copytree(REPOSITORY_ROOT / "examples", "examples")


def run_shell_blocks(page):
    return run_shell("\n".join(read_code_blocks(page, "sh")))


def assert_mentioned_figures_exist(page):
    for figure_path in re.findall(r"figures/\S+\.pdf", read_page(page)):
        assert Path(figure_path).exists()


def assert_is_excerpt(excerpt, output):
    assert set(excerpt.splitlines()) < set(output.splitlines())


def extract_numbers(line):
    return re.findall(r"[\d.]+", line)


def list_anchors(path):
    """List the anchors that GitHub generates for the headings of the Markdown file at `path`."""
    headings = re.findall(r"^#+ (.*)", read_page(path), re.MULTILINE)
    return [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]


@pytest.mark.slow
def test_estimator_tutorial_writes_its_table_and_figures():
    page = "docs/tutorial.md"
    Path("tempered.py").write_text(read_code_blocks(page, "python")[0])
    run_shell_blocks(page)

    assert "DR-oracle$^\\dagger$ & tempered" in Path("table.tex").read_text()
    assert_mentioned_figures_exist(page)
    winners = Path("figures/winner-Skew-mse.csv").read_text()
    assert "0.0,0.5,DR," in winners
    assert "0.5,0.5,tempered," in winners


@pytest.mark.slow
def test_learner_tutorial_writes_its_table_and_figures():
    page = "docs/train-tutorial.md"
    learner_code, variant_code = read_code_blocks(page, "python")
    Path("mine.py").write_text(learner_code)
    Path("capped.py").write_text(variant_code)
    Path("paper.toml").write_text(read_code_blocks(page, "toml")[0])
    run_shell_blocks(page)

    assert len(variant_code.splitlines()) <= 20
    experiment_table = Path("paper.tex").read_text()
    for expected_text in "Capped & ", "{Wrong propensities}", "\\label{tab:paper-metrics}":
        assert expected_text in experiment_table

    table = Path("table.tex").read_text()
    for expected_text in "weighted\\_mf & ", "NDCG@5", "\\textbf", "from MF.":
        assert expected_text in table
    assert_mentioned_figures_exist(page)


@pytest.mark.slow
def test_coat_example_prints_the_documented_output(coat_directory):
    for path in coat_directory.glob("*.ascii"):
        shutil.copy(path, ".")
    page = "docs/evaluate.md"
    assert_is_excerpt(read_code_blocks(page, "text")[0], run_shell_blocks(page))


@pytest.mark.slow
def test_ranker_page_prints_the_documented_output(example_files):
    page = "docs/rankers.md"
    output = run_shell_blocks(page)
    for excerpt in read_code_blocks(page, "text"):
        assert_is_excerpt(excerpt, output)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("block_index", "module_name", "estimator"),
    [(0, "cross_fitted", "cross_fitted"), (1, "calibrate", "DR"), (2, "by_item", "DR")],
)
def test_plugin_examples_cover_the_true_mse(example_files, block_index, module_name, estimator):
    true_mse = 0.54
    source = read_code_blocks("docs/custom.md", "python")[block_index]
    assert len(source.splitlines()) <= 25
    Path(f"{module_name}.py").write_text(source)

    output = run_shell(read_code_blocks("docs/custom.md", "sh")[block_index])
    interval = re.search(rf"^{estimator} +\S+ \[(\S+), (\S+)\]", output, re.MULTILINE)
    assert float(interval[1]) < true_mse < float(interval[2]) < 0.62


def test_example_study_file_runs(run_cli):
    study_text, _, worlds_text, groups_text = read_code_blocks("docs/studies.md", "toml")
    Path("mine.toml").write_text(study_text + worlds_text, encoding="utf-8")
    output = run_cli("estimate", "--study", "mine.toml", "--set", "world=sparse", "--trials", 5)
    assert "Noisy" in output
    Path("mine.toml").write_text(study_text + groups_text, encoding="utf-8")
    output = run_cli("sweep", "--study", "mine.toml", "--vary", "world=fitted", "--trials", 5)
    assert output.startswith("Equal propensities: RMSE")


@pytest.mark.slow
def test_shell_example_of_the_studies_page_runs():
    assert "SNIPS" in run_shell(read_code_blocks("docs/studies.md", "sh")[1])


@pytest.mark.slow
def test_python_api_examples_run(capsys):
    source = "\n".join(read_code_blocks("docs/python.md", "python"))
    exec(source, {"__name__": "example"})
    assert "RMSE" in capsys.readouterr().out


def test_readme_shows_the_output_of_estimate(run_cli):
    assert run_cli("estimate") == read_code_blocks("README.md", "text")[0]


def test_readme_shows_rows_of_the_stored_leaderboard():
    stored_rows = read_page("results/reference/leaderboard.md").splitlines()
    readme_rows = read_code_blocks("README.md", "text")[1].splitlines()[2:]
    for readme_row in readme_rows:
        estimator = readme_row.split()[0]
        stored_row = next(row for row in stored_rows if row.startswith(f"| {estimator} "))
        assert extract_numbers(readme_row) == extract_numbers(stored_row)


@pytest.mark.parametrize(
    ("command_index", "output_index"),
    [pytest.param(3, 2, id="evaluate"), pytest.param(4, 3, id="train", marks=pytest.mark.slow)],
)
def test_readme_shows_the_output_of_its_example(example_files, command_index, output_index):
    output = run_shell(read_code_blocks("README.md", "sh")[command_index])
    assert_is_excerpt(read_code_blocks("README.md", "text")[output_index], output)


@pytest.mark.parametrize("page", PAGES)
def test_relative_links_resolve(page):
    page_path = REPOSITORY_ROOT / page
    for link_path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read_page(page)):
        target_path = page_path.parent / link_path if link_path else page_path
        assert target_path.exists(), link_path
        if anchor:
            assert anchor in list_anchors(target_path)
