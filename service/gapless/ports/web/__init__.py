"""The gateway's side of the web API. The web role has parsed HTTP and checked signatures."""
