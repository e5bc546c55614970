"""The algorithms, in plain torch, numpy and tokenizers."""
