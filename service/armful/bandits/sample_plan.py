"""What a comparison sets out to detect."""

from armful.bandits.types import Model


class SamplePlan(Model):
    baseline: float
    """The control's expected reward, such as a conversion rate of 0.05."""
    lift: float
    """The smallest relative gain worth finding, such as 0.2 for 20%."""
