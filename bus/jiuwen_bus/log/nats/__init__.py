"""The log on NATS JetStream. Nothing outside `jiuwen_bus` imports this package."""
