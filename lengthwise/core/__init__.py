"""What every other package builds on. It needs neither torch nor Ray.

- `settings`, `options`, `command_base`: declaring a setting, the shared options, and a command
- `reading_settings`, `columns`, `labels`: how an input is read, and its columns and labels
- `errors`, `progress`: what the user is told
- `stored`, `upgrades`, `old_pickles`: stored formats, and reading those of earlier releases
- `locations`, `strict_paths`, `remote_paths`, `scratch`: paths, URIs and temporary folders
- `arrays`, `hashing`, `intervals`: small numerical helpers
- `compiling`, `prefetch`: numba with a cache, and work that is begun early
"""
