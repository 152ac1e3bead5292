"""The hierarchical model: a task's coefficients are a shared mean plus a Gaussian departure.

    score of row z in task t = zᵀ(μ + δ_t),     δ_t ~ N(0, σ²Σ),     μ_j ~ N(0, σ²/λ_j)

There are T tasks and p columns, of which the first k vary by task. Column 0 is the intercept.
With G_t the Gram matrix of a task's rows, P_t = (G_t⁻¹ + Σ)⁻¹ is what the task tells about μ, and
S = Σ_t P_t + diag(λ) is the posterior precision of μ.
"""
