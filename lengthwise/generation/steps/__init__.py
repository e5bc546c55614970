"""The generator's work on Arrow tables, which an engine runs.

- `generating`: keywords, training examples and new texts
- `augmenting`: placing new rows among the user's
- `evaluating`: measuring generated text
"""
