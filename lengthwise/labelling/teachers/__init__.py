"""The teachers. Each gives a text one of the labels, or none.

- `base`: what the job asks of a teacher, and a Python function as one
- `choice`: the one that the options ask for
- `chat`, `prompt`: a chat model behind a URL, and what is said to it
- `models`: a classifier or an NLI model
"""
