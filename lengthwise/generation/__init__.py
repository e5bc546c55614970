"""Writing labelled text from a few keywords, and measuring the result.

- `settings`, `commands`: the options, and the commands that take them
- `jobs/`, `steps/`, `reports/`: one file for each command, their work on tables, and what they print
- `spec`, `language_model`: a trained generator as data, and its network
- `keywords`, `prompts`: what it writes from
- `generator`, `sampling`, `kv_cache`: the sampling loop
- `sources`, `filters`: for `augment`, which rows to write from, and which texts to reject
- `bertscore`, `text_metrics`, `ratings`: measures of generated text, and blind ratings by people
"""
