"""A sticky test of arms of equal worth, whose owner keeps changing it."""

import numpy as np

DAY = 86_400
WINDOW = 3 * DAY
NEWCOMERS = (700, 20, 20, 300, 20, 20)
"""On each day. A launch brings many at once, whom one change can then move."""
POLICIES = ("uniform", "thompson", {"name": "thompson", "floor": 0.3}, "epsilon_greedy")


class MeddledTest:
    """Each subject makes up their mind on one visit, to what they are shown then. The reward
    comes up to two days later, by subject or by the id of the latest decision that they saw."""

    def __init__(self, armful, seed):
        self.armful, self.rng = armful, np.random.default_rng(seed)
        pick = self._pick
        self.values = {"a": 1, "b": pick([1, 1, 2])}
        self.active, self.pinned, self.offered = {"a", "b"}, None, None
        self.by_subject, self.slates = pick([True, False]), pick([False, False, False, True])
        self.id = armful.create(
            [{"id": arm, "value": value} for arm, value in self.values.items()],
            policy=pick(POLICIES),
            sticky=True,
            sticky_seconds=pick([None, None, 2 * DAY]),
            reward={"window_seconds": WINDOW},
            **pick([{}, {}, {"control": "a", "holdout": 0.2}]),
        )
        self.latest, self.undecided, self.due = {}, set(), []

    def names_a_winner(self):
        """Whether the verdict, read every day, ever does."""
        named = False
        for day in range(len(NEWCOMERS) + 4):
            if 0 < day < len(NEWCOMERS):
                self._meddle()
            if day < len(NEWCOMERS):
                self._visit(day)
            self._deliver(day)
            named |= self.armful.report(self.id).verdict.state == "winner"
            self.armful.wait(DAY)
        return named

    def _meddle(self):
        armful, arm = self.armful, self._pick(sorted(self.values))
        if self.pinned or self.offered:
            if self.rng.random() < 0.7:
                self.pinned = self.offered = None
                armful.patch(self.id, pinned_arm=None)
            return
        match self._pick(
            ["pin", "pin", "toggle", "toggle", "offer", "policy", "add", "void", None]
        ):
            case "pin" if arm in self.active:
                self.pinned = arm
                armful.patch(self.id, pinned_arm=arm)
            case "toggle" if self.active != {arm}:
                self.active ^= {arm}
                armful.patch_arm(self.id, arm, active=arm in self.active)
            case "offer" if self.active != {arm}:
                self.offered = sorted(self.active - {arm})
            case "policy":
                armful.patch(self.id, policy=self._pick(POLICIES))
            case "add" if "c" not in self.values:
                self.values["c"] = 1
                self.active.add("c")
                armful.add_arm(self.id, arm="c")
            case "void":
                armful.void(d for d in self.latest.values() if self.rng.random() < 0.05)

    def _visit(self, day):
        returning = [subject for subject in sorted(self.undecided) if self.rng.random() < 0.8]
        known = len(self.latest)
        subjects = [*returning, *range(known, known + NEWCOMERS[day])]
        call = {"candidates": self.offered} | ({"k": 1} if self.slates else {})
        answers = self.armful.choose(self.id, [call | {"subject": s} for s in subjects])
        for subject, answer in zip(subjects, answers, strict=True):
            shown = self.latest[subject] = answer.get("decisions", [answer])[0]
            self.undecided.add(subject)
            if self.rng.random() < (0.7 if subject < known else 0.2):
                self.undecided.remove(subject)
                if self.rng.random() < 0.8 / self.values[shown["arm"]]:
                    self.due.append((day + self.rng.integers(3), subject))

    def _deliver(self, day):
        self.armful.reward(
            {"experiment_id": self.id, "subject": subject}
            if self.by_subject
            else {"decision_id": self.latest[subject]["decision_id"]}
            for due, subject in self.due
            if due == day
        )

    def _pick(self, options):
        return options[self.rng.integers(len(options))]
