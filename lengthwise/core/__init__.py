"""Settings, errors and stored formats."""
