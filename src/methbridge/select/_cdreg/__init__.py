"""CDReg: the estimator, its three kinds of terms, and the solver."""
