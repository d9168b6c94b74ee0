"""Balances, holds and open orders: the fold over reports that every role shares."""
