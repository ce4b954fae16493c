"""The policy `auto` and its model: a sparse hierarchical regression, fitted by empirical Bayes.

**Prediction.** For a context x and a candidate a at the time t,

    η = c + Σₖ wₖᵀ (φₖ(x) ⊗ ψₖ(a)) · 1[t ≥ sₖ] + fₐ(x).

The expected reward is μ = 1 / (1 + exp(−η)) for clicks, and η itself for amounts. Each *term* k
crosses the regressors φ of one field of the context with the regressors ψ of one field of the
candidate, or of its id (`regressors`, `terms`). Either side may be the constant 1, so the intercept
and each candidate's own effect are terms too, as are its age and how often it has been chosen. A
*matched* term has one weight, on the dot product φᵀψ. Most terms have always held. One with a start
sₖ is a change of taste. fₐ is a Gaussian process by Nyström's method (`kernel`).

**Likelihood.** A share d of a decision's reward would have been seen by now, given its age and its
place in a slate. A click is then Bernoulli(d μ), and an amount is normal with the mean d μ. The
model is fitted to a case-control sample of the log (`sample`), which keeps a decision with the
chance π₁ if it was clicked and π₀ if not. So it uses the conditional likelihood (`likelihood`),

    logit P(click | kept) = logit(d μ) + log(π₁ / π₀),

under which μ is the rate in the whole log. Amounts have inverse probability weights instead. Each
candidate's own effect is then sharpened by its totals over the whole log (`totals`).

**Prior.** A term is absent, or its weights are independent N(0, τₖ), perhaps with a few from a much
wider normal: a spike and slab. τₖ is averaged over a grid by its marginal likelihood, which also
gives the Bayes factor for the term (`shrinkage`).

**Fitting.** Terms enter and leave by their posterior odds, as in stepwise regression (`search`).
The weights are the posterior mode, by Newton's method with conjugate gradients (`solver`). Their
variances are a diagonal Laplace approximation. `fitting.fit` puts these steps together.

**Choosing.** Thompson sampling, tempered. If η has the posterior mean m and deviation σ, a draw is

    η = m + σₐ + ⅓ z σ,    z ~ N(0, 1),

where σₐ is the deviation of the candidate's own effect, as in an upper confidence bound. The
highest μ × value wins (`scoring`). σ leaves out matched terms and what all candidates share. Both
deviations are scaled down where candidates do not last. A change of taste is drawn with ½ in place
of ⅓, and σ rises after rewards have fallen (`changes`). The Gaussian process is drawn with ¼ of its
own deviation, about a point that is 0.6 of that above its mean.

Start at `policy`. It keeps the sample and the latest model as its `evidence`, and `refit` makes the
next model from them. The rest is plumbing: `entries` and `rows` turn JSON into sparse columns,
`model` is what a fit hands to the server, and `findings` words it for the report.
"""
