"""Pricing: which prices may be quoted, how sales fall with the price, and which to try next.

The reward is the quantity sold. With d(p) the expected sales of an offer at the price p, the policy
is Thompson sampling: it draws a d from its posterior, and quotes the allowed p with the highest

    (p − cost) · d(p).

The draws are tempered: they are narrower than the posterior, and in a catalogue they lean towards
today's price.

**One product.** The arms are prices. Each has a conjugate posterior for d: Beta if an offer sells
once or not at all, and Gamma for quantities. Each draw is made to fall as the price rises, by
isotonic regression.

**A catalogue.** The arms are factors of each item's list price, and d is a hierarchical regression
of counts. d is the same whether an offer is one visitor's or a whole period's. For item i in
period t, with u the logarithm of the quote over the list price,

    log dᵢₜ = levelᵢ + levelₜ + slopeᵢ · u + smaller terms for curvature, kinks and list prices
    θᵢ = (levelᵢ, slopeᵢ, …) ~ Normal(common curve + effects of features and margin, diag(τ²))
    levelₜ ~ Normal(0, σ²), and in imported history also whatever went with that time's prices

Sales have the mean offers × d. Their variance is in proportion to that for visitors' offers, and is
the negative binomial's for a period's total. Both are fitted by quasi-likelihood.

The slope is minus the price elasticity. Since each period has a level, the slope is learned from
prices that differed at the same time or at random, and not from a sale week. τ, σ and the noise are
learned from the catalogue (empirical Bayes), and the posterior is a Laplace approximation. Each
item also has a small chance of being *odd*, with a wide prior, so that the rest cannot overrule its
own sales. With a stock, what sells is the lesser of that and demand, so a sell-out is censored.

| Module       | Holds                                                                       |
|--------------|-----------------------------------------------------------------------------|
| `policy`     | The policy `pricing`. Start here                                            |
| `quoting`    | From arms to prices, with `min_margin`, `max_step` and `ending`             |
| `guard`      | `max_loss`: how much exploring may cost                                     |
| `demand`     | The draws of d that the policy chooses by                                   |
| `model`      | A catalogue's posterior, which `fitting` finds for the `curves`             |
| `likelihood` | The noise of sales, and sell-outs                                           |
| `sales`      | A catalogue's evidence: `records` of the `items` that it has offered        |
| `report`     | A catalogue's part of the report. `warnings` has those about any prices     |
"""
