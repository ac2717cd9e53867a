"""Example order, and readers that fetch any example by its position."""
