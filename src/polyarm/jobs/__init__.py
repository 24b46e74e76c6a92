"""Work on threads or a cluster, and its progress."""
