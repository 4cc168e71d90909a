"""Explore many targets: in parallel, resumably, with every study kept in Optuna's storage."""
