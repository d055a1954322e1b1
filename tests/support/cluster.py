"""A real Ray cluster of two nodes on loopback, with one CPU each, no dashboard and no usage statistics."""

import contextlib
import os
import tempfile
from unittest import mock

from trpo_kfac.system.ray.cluster import import_ray, private_nodes

# A dead node is noticed in about three seconds, and not half a minute.
QUICK = {"health_check_initial_delay_ms": 1000, "health_check_period_ms": 1000, "health_check_failure_threshold": 3}
NODE = {"num_cpus": 1, "object_store_memory": 100 * 2**20, "include_dashboard": False}


class Cluster:
    """This process is connected to it, and the processes that it starts find it in RAY_ADDRESS.

    Both nodes have one address, and a driver joins either. One that must outlive the second node connects without it.
    """

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            stack.enter_context(private_nodes())
            self.ray = import_ray()
            from ray import cluster_utils

            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="ray"))
            stack.enter_context(mock.patch.dict(os.environ, RAY_TMPDIR=folder))
            self._nodes = cluster_utils.Cluster()
            stack.callback(self._nodes.shutdown)
            self._nodes.add_node(**NODE, _system_config=QUICK)
            self.address = self._nodes.address
            assert self.address.startswith("127.0.0.1:")
            stack.enter_context(mock.patch.dict(os.environ, RAY_ADDRESS=self.address))
            self.ray.init(self.address, log_to_driver=False)
            stack.callback(self.ray.shutdown)
            self.second = self._nodes.add_node(**NODE)
            self._open = stack.pop_all()
        return self

    def __exit__(self, *exception):
        self._open.close()

    @contextlib.contextmanager
    def without_second_node(self):
        """Kills it, with no time to clean up."""
        self._nodes.remove_node(self.second, allow_graceful=False)
        try:
            yield
        finally:
            self.second = self._nodes.add_node(**NODE)
