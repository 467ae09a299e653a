"""Ray Tune: the cluster, its workers, and running jobs on them."""
