"""The steps that write texts, add them to a corpus and measure them."""
