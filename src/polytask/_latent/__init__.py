"""The Gaussian engine: a row's score is a sum of terms, each with a Gaussian prior.

    score of row z = zᵀμ + Σ_g zᵀu_g[level],     u_g ~ N(0, σ²Σ_g),     μ_j ~ N(0, σ²/λ_j)

The p columns of z are the intercept, the features, and the bases of any curves. Each grouping g,
the task among them, gives some of those columns an effect for each of its levels.

The grouping with most effects is eliminated block by block. Its k columns come first, and its
effects are the departures δ_t. With G_t the Gram matrix of block t, P_t = (G_t⁻¹ + Σ)⁻¹ is what the
block tells about the rest. The other groupings' q effects are sparse columns that join μ in the
shared coefficients β, whose posterior precision is S = Σ_t P_t + the prior's.
"""
