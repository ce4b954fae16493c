import gzip
import json

import pytest
from typer.testing import CliRunner

from armful.cli.main import app
from armful.errors import Invalid
from tests.support.splits import SWAPPED, played

LOG = "Arm;Reward;Propensity\nred;1;0,8\nred;;0,8\nblue;1;0,2\n"


@pytest.fixture
def evaluate(tmp_path):
    def evaluate(log, *arguments):
        path = tmp_path / "log.csv.gz"
        path.write_bytes(gzip.compress(log.encode()))
        command = ["evaluate", str(path), *map(str, arguments)]
        return CliRunner().invoke(app, command, catch_exceptions=False).stdout

    return evaluate


def test_by_default_it_tries_a_split_a_bandit_and_each_arm(evaluate):
    results = json.loads(evaluate(LOG, "--json"))["results"]
    names = [result["policy"].get("arm", result["policy"]["name"]) for result in results]
    assert names == ["uniform", "thompson", "blue", "red"]
    assert results[3]["snips"]["value"] == 0.5


def test_an_empty_reward_can_be_ignored(evaluate):
    answer = json.loads(evaluate(LOG, "--missing", "ignore", "-p", "fixed:arm=red", "--json"))
    assert answer["results"][0]["snips"]["value"] == 1


def test_the_table_says_why_an_estimate_is_missing(evaluate):
    output = evaluate("arm,reward\na,1\nb,0\n", "-p", "uniform", "-p", "ucb")
    assert output.count("The log has no probabilities") == 1


def test_a_split_that_changed_is_not_taken_for_an_even_one(evaluate):
    log = "arm,reward\n" + "".join(f"{row.arm},{row.reward}\n" for row in played(SWAPPED))
    for result in json.loads(evaluate(log, "--json"))["results"]:
        assert result["replay"] is None
        assert "the split changes" in result["warnings"][0]["detail"]


def test_per_call_values_multiply_the_reward_and_a_gap_is_pointed_out(evaluate):
    log = "arm,reward,probability,value,candidate_values\na,1,0.5,3,\nb,1,0.5,{},\n"
    answer = json.loads(evaluate(log.format(2), "--json"))
    assert answer["logged"]["value"] == 2.5
    assert "taken as 1" not in str(answer)
    assert "taken as 1" in evaluate(log.format(""), "--json")
    assert "Reward × value per decision" in evaluate(log.format(2))


def test_a_lone_value_column_is_context_and_it_says_so(evaluate):
    answer = json.loads(evaluate("arm,reward,probability,value\na,1,0.5,3\nb,1,0.5,2", "--json"))
    assert (answer["measure"], answer["logged"]["value"]) == ("reward", 1)
    assert answer["results"][0]["warnings"][-1]["code"] == "value_as_context"


@pytest.mark.parametrize("row", ["c,1e9,1,true,,,", "c,1e9,1,false,,,d"])
def test_a_void_row_or_a_stand_in_changes_nothing(evaluate, row):
    log = "arm,reward,probability,void,value,candidate_values,stands_in_for\n"
    log += "a,1,0.5,,,,\nb,0,0.5,,,,\n" * 5
    after, before = (
        json.loads(evaluate(text, "-p", "uniform", "--json")) for text in (log + row, log)
    )
    assert after["results"][0]["snips"] == before["results"][0]["snips"]


def test_an_arm_stays_text_in_the_table_and_in_the_plot(evaluate, tmp_path):
    log = "arm,reward,probability\n[/red]$\\x$\x1b[2J赤,1,0.5\nb,0,0.5\n"
    output = evaluate(log, "--plot", tmp_path / "plot.png")
    assert "[/red]$\\x$\\x1b[2J赤" in output
    assert "\x1b" not in output
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("log", "arguments", "message"),
    [
        (LOG + "red;x;0,5", [], "Line 5, column 'Reward'"),
        ("arm,reward\n", [], "no rows"),
        (LOG, ["-p", "fixed:arm=green"], "'green', which does not exist"),
        (LOG, ["--timezone", "Mars"], "`timezone`"),
    ],
)
def test_a_mistake_gets_a_message_that_names_it(evaluate, log, arguments, message):
    with pytest.raises(Invalid, match=message):
        evaluate(log, *arguments)
