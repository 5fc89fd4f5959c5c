"""What the timing benchmarks share: the scripted server, its scripts, the workloads, processes and tables."""
