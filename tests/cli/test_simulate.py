import gzip
import json
import subprocess
import sys

import pytest
from threadpoolctl import threadpool_info, threadpool_limits
from typer.testing import CliRunner

from armful.bandits.knowledge import Knowledge
from armful.cli import plots
from armful.cli.main import app
from armful.cli.simulate import trial_size
from armful.errors import Invalid

SMALL = ("--horizon", "50", "--runs", "2")


def simulate(*arguments):
    result = CliRunner().invoke(app, ["simulate", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_means_alone_answer_bandit_or_ab_test():
    output = simulate("--means", "0.05,0.06")
    assert "thompson (bandit)" in output
    assert "Over 10,000 decisions, a bandit earns about" in output
    assert "clicks more than an A/B test" in output
    assert "needs 16,310 decisions" in output
    assert "more than you have" in output


def test_with_enough_traffic_the_ab_test_ships_its_winner():
    output = simulate("--means", "10%,60%", "--horizon", 100, "--runs", 5)
    assert "(A/B test, then ship)" in output
    assert "more than you have" not in output


def test_the_size_of_a_classic_test_is_the_textbook_one():
    assert trial_size([0, 0.5], sigma=1) == 63
    assert "The arms are equal" in simulate("--means", "0.5,0.5", *SMALL)


def test_policies_are_names_parameters_or_json():
    policies = ["ucb,uniform", "etc:m=5,floor=0", "uniform:weights=[1,3],floor=0.5", "fixed:arm=1"]
    flags = [f"--policy={policy}" for policy in [*policies, '{"name": "ucb", "sigma": 2}']]
    answer = json.loads(simulate("--means", "1,2", "--sigma", 1, *flags, *SMALL, "--json"))
    ucb, _, etc, split, fixed, wide = (result["policy"] for result in answer["results"])
    assert (ucb["name"], etc["m"], etc["floor"], fixed["arm"], wide["sigma"]) == (
        "ucb",
        5,
        0,
        "1",
        2,
    )
    assert (split["weights"], split["floor"]) == ([1, 3], 0.5)


def test_a_file_holds_a_request_that_flags_override(tmp_path):
    world = {"type": "pricing", "prices": [1, 2], "conversion": [0.5, 0.4]}
    path = tmp_path / "request.json.gz"
    path.write_bytes(gzip.compress(json.dumps({"environment": world, "horizon": 7}).encode()))
    answer = json.loads(simulate(path, "--runs", 3, "--json"))
    assert (answer["horizon"], answer["runs"]) == (7, 3)


def test_a_gzipped_table_is_played_as_a_data_set(tmp_path):
    path = tmp_path / "animals.csv.gz"
    path.write_bytes(gzip.compress(b"legs;Kind\n" + b"2,0;hen\n4,0;cow\n" * 50))
    answer = json.loads(simulate("--dataset", path, "--label", "kind", "-p", "linucb", "--json"))
    assert answer["arms"] == ["cow", "hen"]
    assert answer["results"][0]["mean_reward"] > 0.8


def test_a_plot_is_drawn_with_its_bounds_named(tmp_path):
    simulate("--means", "0.2,0.4", *SMALL, "--plot", tmp_path / "regret.svg")
    assert "an asymptotic lower bound" in (tmp_path / "regret.svg").read_text()


def test_without_matplotlib_it_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setattr(plots, "find_spec", lambda name: None)
    with pytest.raises(Invalid, match=r"armful\[plot\]"):
        simulate("--means", "0.2,0.4", "--plot", tmp_path / "regret.png")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Give one of"),
        (["--means", "a,b"], "numbers separated by commas"),
        (["--means", "5,6"], "add --sigma"),
        (["--means", "0.1,0.2", "--runs", "0"], "`runs`"),
        (["--means", "0.1,0.2", "-p", "tompson"], "must be one of 'thompson'"),
        (["--means", "0.1,0.2", "-p", "etc:200"], "NAME=VALUE"),
        (["--means", "0.1,0.2", "--plot", "regret.txt"], "must end in"),
        (["--means", "0.1,0.2", "--runs", "10000", "--horizon", "10000000"], "What would fit"),
        (["absent.json"], "does not exist"),
    ],
)
def test_a_mistake_gets_a_message_that_says_what_to_do(arguments, message):
    with pytest.raises(Invalid, match=message):
        simulate(*arguments)


def test_loading_the_commands_loads_no_heavy_library():
    code = "import sys, armful.cli.main; print({'numpy', 'httpx', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("command", ["simulate", "evaluate"])
def test_a_study_keeps_to_one_thread_so_that_a_busy_machine_does_not_stall_it(
    command, monkeypatch, tmp_path
):
    log, threads, learn = tmp_path / "log.csv", set(), Knowledge.learn
    log.write_text("arm,reward,probability\n" + "a,1,0.5\nb,0,0.5\n" * 5)

    def watched(*arguments, **options):
        threads.update(pool["num_threads"] for pool in threadpool_info())
        return learn(*arguments, **options)

    monkeypatch.setattr(Knowledge, "learn", watched)
    given = [str(log)] if command == "evaluate" else ["--means", "0.1,0.2", *SMALL]
    with threadpool_limits(2):
        CliRunner().invoke(app, [command, *given, "-p", "thompson"], catch_exceptions=False)
    assert threads == {1}
