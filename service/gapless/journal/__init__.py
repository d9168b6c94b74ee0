"""Segments, checkpoints and recovery, over a disk that a simulator can stand in for."""
