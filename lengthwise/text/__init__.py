"""Working with text, without any model.

- `user_texts`, `utf8`, `tokens`: a batch of texts as callers hold it, as bytes, and as tokens
- `characters`, `markup`: kinds of characters, and HTML, Markdown and web addresses
- `sentences`, `negation`: sentence boundaries, and which word negates which
- `languages`, `language_id`: what is known of each language, and which one a text is in
"""
