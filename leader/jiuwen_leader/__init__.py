"""Who does what: plan, supervise, deliver, extract memory."""
