"""The linear model: logistic regression on hashed n-grams, and the evidence that it finds."""
