"""A hot standby, and failover through etcd.

`node`, `leadership`, `election` and `trust` decide, and do no I/O of their own: the simulator runs them as they are.
"""
