"""Where a job's steps run: in a loop in this process, or on Ray.

- `base`, `choice`: what a job asks of an engine, and which one it gets
- `local`, `ray/`: the two engines
- `machine`, `gpu_sharing`: this machine's cores, and one GPU for many threads
"""
