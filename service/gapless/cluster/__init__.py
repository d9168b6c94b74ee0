"""A hot standby, and failover through etcd."""
