"""Where a job's steps run: in a loop in this process, or on Ray."""
