"""What every role's shell needs: metrics, logs and a life cycle."""
