"""What each call of the API does on one partition."""
