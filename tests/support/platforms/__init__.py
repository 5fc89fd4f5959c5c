"""Stand-ins for the chat platforms. They speak to the real SDKs, and refuse what the platforms refuse."""
