"""The Ray engine.

- `engine`, `rows`, `training`: steps on Ray Data, and fine-tuning on Ray Train
- `pools`, `networks`: sizing the actor pools, and GPU actors that CPU actors call
- `workers`, `errors`: what runs in a worker process, and its errors
- `start`, `attach`: starting an embedded Ray, or joining a cluster
- `submit`, `job_check`: sending a command through the Ray Jobs API
"""
