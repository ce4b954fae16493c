"""The manual's commands and code run as written."""

import json
import re
import subprocess

import numpy as np

from armful.offline.environments.stationary import Bernoulli
from armful.offline.simulation.runner import play
from tests.support.processes import ROOT
from tests.support.server import Server


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_curl_lines_reach_a_rewarded_decision(sqlite_url):
    pages = [*blocks("README.md", "sh"), *blocks("docs/api.md", "sh")]
    commands = re.split(r"\n(?=curl)", "".join(b for b in pages if b.startswith("curl")))
    with Server(sqlite_url) as server:
        answers = [
            json.loads(
                subprocess.check_output(line.replace(":8000", f":{server.port}"), shell=True)
            )
            for line in commands
        ]
    experiment, decision, reward, report, limited = answers
    assert experiment["id"] == "banner"
    assert reward == {"decision_id": decision["decision_id"], "status": "applied", "reward": 1}
    assert [arm["id"] for arm in report["arms"] if arm["rewarded"]] == [decision["arm"]]
    assert limited["arm"] in ("red", "blue")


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
