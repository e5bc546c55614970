"""The commands that train a generator, write texts and measure them."""
