"""What a person does with what a team holds. The command line, the chat and the HTTP API share it."""
