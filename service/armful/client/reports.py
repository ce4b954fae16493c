"""The report, with a shortcut to its result. The other models are here for importing."""

from armful.client import models


class Report(models.Report):
    @property
    def summary(self) -> str:
        """The result in a sentence: on the lift if the experiment is personalised, else on arms."""
        if self.lift_verdict and self.verdict.reason == "contextual":
            return self.lift_verdict.summary
        return self.verdict.summary


def __getattr__(name: str) -> type:
    model: type = getattr(models, name)
    return model
