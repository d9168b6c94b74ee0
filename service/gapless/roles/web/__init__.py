"""The web API's process: REST and WebSocket in the shape of Binance's spot API."""
