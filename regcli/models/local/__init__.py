"""Models that predict from the training rows near a query: knn, lwlr and kernel ridge.

None of them has coefficients. Each keeps training rows, standardised so that distances weigh the terms alike.
Each has a solution, which predicts and is saved, and an estimator, which builds it and offers values to tune.

    points.py            what all three share: the scaling of the terms, and the stored rows
    lines.py             a weighted least-squares line for each query, which knn and lwlr both use

    knn.py               the mean, vote or line of a query's k nearest rows
    neighbour_search.py  how those rows are found: in a k-d tree, or by a scan

    lwlr.py              a line through all the rows, with weights exp(−d²/2τ²) at distance d

    kernel.py            kernel ridge, ŷ = ȳ + Σ αᵢ k(x, xᵢ): its prediction, its tuning and its route
    kernel_functions.py  the similarities k
    kernel_duals.py      how α is found: from (K + λW⁻¹)α = y − ȳ, or by Nyström's approximation
"""
