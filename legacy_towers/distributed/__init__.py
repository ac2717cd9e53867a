"""Training on several machines: finding the cluster, joining it, and the collective ops."""
