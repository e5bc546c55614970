"""The linear model: words and phrases under logistic regression, and the evidence that it finds."""
