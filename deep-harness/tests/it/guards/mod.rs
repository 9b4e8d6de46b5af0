//! Progress, limits, retries and budgets.
