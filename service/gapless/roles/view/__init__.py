"""The consolidated picture of several venues."""
