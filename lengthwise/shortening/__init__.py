"""Shortening texts in three steps: score the tokens, select within a budget, and rebuild the text.

- `settings`, `commands`, `job`: the options, and the command `shorten`
- `shortener`, `results`: the estimator `Shortener`, and what it returns
- `spec`: a shortener as data, and its folder
- `scoring/`: the methods, each of which scores tokens
- `cutting/`: selecting by the scores, and rebuilding the text
- `steps`, `fitting`: shortening, and fitting a method that learns, on an engine
- `short_text_origin`: which shortener made an input's `short_text`
- `pickling`: what a pickled `Shortener` holds
- `language_check`: whether the scorer's model knows the texts' language
"""
