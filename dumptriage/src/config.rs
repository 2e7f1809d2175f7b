//! The user's thresholds, disabled rules, accepted findings and budgets.
