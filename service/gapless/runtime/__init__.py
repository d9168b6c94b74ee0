"""What every role's shell needs: links, metrics, logs and a life cycle."""
