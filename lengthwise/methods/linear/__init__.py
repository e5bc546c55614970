"""The linear model: words and word pairs under logistic regression, and the evidence that it finds."""
