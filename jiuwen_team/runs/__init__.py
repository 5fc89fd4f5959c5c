"""Running rounds and swarm threads in this process."""
