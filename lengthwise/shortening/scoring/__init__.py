"""Scorers: each gives every token of a batch a number, and knows nothing of budgets."""
