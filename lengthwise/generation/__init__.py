"""Writing labelled text from a few words, and measuring the result."""
