"""Starting or attaching to Ray, and sizing the pools."""
