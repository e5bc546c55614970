"""The work on Arrow tables that an engine runs for length bias.

- `counting`: counting rows by length, and dropping them by it
- `rebalancing`: applying a remedy
"""
