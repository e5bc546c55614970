"""Selecting tokens by their scores within a budget, and rebuilding the text.

- `cutter`, `cut`: the entry point, and what all cutters share
- `whole_words`, `words`, `selection`: the default, which keeps whole words
- `whole_clauses`, `whole_sentences`, `word_pieces`: for `evidence`, `similarity` and the paper's procedure
"""
