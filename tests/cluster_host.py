"""A Ray of three nodes on loopback, each worker node with one logical GPU. Run as a process of its own.

It writes where it is to the file that it is given, and then lives until it is ended.
"""

import json
import os
import sys
import time
from pathlib import Path

from lengthwise.engines.ray.start import _GUARDS, _home_with_bootstrap_file

os.environ.update(_GUARDS, RAY_ENABLE_AUTO_CONNECT="0", RAY_health_check_failure_threshold="3")

from ray.cluster_utils import Cluster

real_home = str(Path.home())
os.environ.setdefault("HF_HOME", f"{real_home}/.cache/huggingface")
(home := Path(sys.argv[1]).with_name("home")).mkdir()
with _home_with_bootstrap_file(home):
    head = {
        "num_cpus": 1,
        "include_dashboard": True,
        "dashboard_host": "127.0.0.1",
        "dashboard_port": int(sys.argv[2]),
        "dashboard_agent_listen_port": 0,  # any other Ray on this machine may hold the usual one
    }
    small = {"object_store_memory": 200 * 2**20, "memory": 4 * 2**30}
    cluster = Cluster(initialize_head=True, head_node_args=head | small)
    workers = [cluster.add_node(num_cpus=1, num_gpus=1, **small) for _ in range(2)]
raylets = [node.all_processes["raylet"][0].process.pid for node in workers]
Path(sys.argv[1]).write_text(json.dumps({"address": cluster.address, "raylets": raylets}))
time.sleep(3600)
