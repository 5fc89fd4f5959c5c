"""The prompts of the leader, the single agent, the memory extractor and a swarm's agents."""

PROMPTS = __name__
