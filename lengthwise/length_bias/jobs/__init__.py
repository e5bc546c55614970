"""The commands that find, inject and remove length bias."""
