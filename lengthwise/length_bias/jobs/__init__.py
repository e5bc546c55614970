"""One file for each command for length bias. Its `run` does the work.

- `audit`: measuring a bias
- `skew`: injecting one
- `rebalance`: removing one
"""
