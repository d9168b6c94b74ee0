"""Client connections, the pre-trade check and the update buffer."""
