"""The manual's commands and code run as written."""

import gzip
import json
import os
import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

import armful
from armful.offline.environments.stationary import Bernoulli
from armful.offline.simulation.runner import play
from tests.support.processes import ROOT, clean_environment
from tests.support.server import Server


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def curl_answers(server, *pages):
    """The answer to each of their commands, none of which may be refused."""
    text = "".join(b for page in pages for b in blocks(page, "sh") if b.startswith("curl"))
    lines = re.split(r"\n(?=curl)", text.replace(":8000", f":{server.port}"))
    commands = (line.replace("curl", "curl --silent --fail-with-body", 1) for line in lines)
    return [json.loads(subprocess.check_output(command, shell=True)) for command in commands]


@pytest.fixture
def server(sqlite_url):
    with Server(sqlite_url) as server:
        yield server


def test_each_start_in_the_readme_reaches_a_rewarded_decision(server):
    answers = curl_answers(server, "README.md")
    decisions = [answer for answer in answers if "arm" in answer]
    assert [each["experiment_id"] for each in decisions] == ["checkout", "feed", "shop"]
    assert [answer for answer in answers if "status" in answer] == [
        {"decision_id": each["decision_id"], "status": "applied", "reward": 1} for each in decisions
    ]
    assert decisions[-1]["price"] in (36, 40, 44)


def test_the_reference_shows_the_fields_of_the_real_answers(server):
    pages = [f"docs/api/{name}.md" for name in ("experiments", "deciding", "outcomes")]
    _, *answers = curl_answers(server, *pages)
    shown = [json.loads(blocks(page, "json")[0]) for page in pages[1:]]
    assert [list(each) for each in answers] == [list(each) for each in shown]
    assert (answers[0]["arm"] in ("red", "blue"), answers[1]["status"]) == (True, "applied")


def test_the_page_on_budgets_shows_the_fields_of_the_real_answer(server):
    *_, budget = curl_answers(server, "docs/budgets.md")
    assert budget.keys() == json.loads(blocks("docs/budgets.md", "json")[0]).keys()


def test_the_guide_to_ab_tests_counts_a_purchase_across_a_login(server):
    answers = curl_answers(server, "docs/guides/ab-test.md")
    purchase, revenue, report, breakdown, shipped = answers[5:10]
    assert (purchase["status"], revenue["status"]) == ("applied", "applied")
    assert sum(arm["total"] for arm in report["metrics"][0]["arms"]) == 39.9
    assert [segment["value"] for segment in breakdown["segments"]] == ["phone"]
    assert shipped["pinned_arm"] == "new"
    assert [each["units"] for each in answers[10:] if "units" in each] == [105]
    layered = [each for each in answers if each.get("experiment_id") in ("headline", "photo")]
    assert sorted(each["enrolled"] for each in layered) == [False, True]
    assert [each["status"] for each in answers[10:] if "status" in each] == [
        "before_decision",
        "early",
    ]


def test_the_pricing_guides_commands_sell_an_item(server):
    _, quote, sale = curl_answers(server, "docs/guides/pricing.md")
    assert (sale["decision_id"], sale["reward"]) == (quote["decision_id"], 3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("guide", "experiment", "rewards"),
    [
        ("ads", "ads", [[1], [], []]),
        ("pricing", "offers", [[2, 1, -2]]),
        ("treatment-allocation", "trial", [[0, 1]]),
    ],
)
def test_a_guides_code_runs(server, tmp_path, monkeypatch, guide, experiment, rewards):
    monkeypatch.chdir(tmp_path)
    with armful.Client(server.url, deadline=60, fallback_deadline=60) as client:
        exec("".join(blocks(f"docs/guides/{guide}.md", "python")), {"client": client})
        live = [row for row in client.decisions(experiment) if not row.imported]
    assert [[event.reward for event in row.reward_events] for row in live] == rewards


def test_the_policy_in_the_architecture_page_learns():
    namespace = {"__name__": __name__}
    exec(blocks("docs/architecture.md", "python")[0], namespace)
    policy, rng = namespace["Softmax"](temperature=0.5), np.random.default_rng(0)
    runs = play(Bernoulli(means=[0.2, 0.8]), policy, horizon=300, runs=20, rng=rng)
    assert runs.pulls[:, 1].mean() > 230


def test_every_link_between_pages_leads_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        for path, _, anchor in re.findall(r"\]\((?!http)([^)#]*)(#([^)]*))?\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} → {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
                assert anchor in slugs, f"{page.name} → {path}#{anchor}"


@pytest.mark.slow
def test_the_code_on_the_page_of_clients_runs(server):
    steps = [{"id": str(factor), "factor": factor} for factor in (0.9, 1, 1.1)]
    shop = {"policy": "pricing", "period_seconds": 86_400, "reward": {"type": "real"}}
    server.api.create(steps, id="shop", **shop)
    server.api.create([{"id": "24", "price": 24}], id="price")
    server.api.create(id="seats", assign_by="group")
    server.api.create(["shoes", "books", "games"], id="ads", policy="auto")
    now = datetime.now(UTC)
    names = {"bought_at": now + timedelta(seconds=30), "day": now.date().isoformat()}
    for block in blocks("docs/client.md", "python"):
        exec(block.replace(":8000", f":{server.port}"), names)
    names["client"].close()
    assert names["flag"].value in ("red", "green", "blue") and names["decision_id"]
    assert [len(slate) for slate in names["slates"]] == [2, 2]
    rewards = {id: [row["reward"] for row in server.api.log(id)] for id in ("seats", "shop")}
    assert rewards == {"seats": [1], "shop": [5]}


@pytest.mark.slow
def test_the_commands_on_files_and_studies_run(server, tmp_path):
    rng = np.random.default_rng(0)
    rows = [(rng.choice(["red", "blue"]), int(rng.random() < 0.2)) for _ in range(200)]
    log = "arm,reward,probability\n" + "".join(f"{arm},{won},0.5\n" for arm, won in rows)
    animals = "legs,kind\n" + "2,bird\n4,cat\n" * 50
    for name, text in {"history": log, "log": log, "animals": animals}.items():
        (tmp_path / f"{name}.csv.gz").write_bytes(gzip.compress(text.encode()))
    (tmp_path / "results.csv").write_text("version,converted\nred,1\nblue,0\nblue,1\n")
    (tmp_path / "request.json").write_text('{"environment": {"type": "bernoulli", "means": [0.5]}}')
    server.api.create(["red", "blue", "a", "b"], id="banner")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables, outputs = clean_environment(ARMFUL_URL=server.url, PATH=path), ""
    for block in blocks("docs/files.md", "sh") + blocks("docs/offline.md", "sh"):
        block = block.replace(":8000", f":{server.port}").replace("curl", "curl --fail-with-body")
        for id in re.findall(r'"import_id":"(\w+)"', outputs)[-1:]:
            block = re.sub(r"(?<=undo-import banner )\w+", id, block)
        command = ["bash", "-e", "-c", block]
        outputs += subprocess.check_output(command, cwd=tmp_path, env=variables, text=True)
    assert server.api.report("banner")["decisions"] == len(rows) + 3
    assert all((tmp_path / name).stat().st_size for name in ("log.jsonl.gz", "regret.png"))
