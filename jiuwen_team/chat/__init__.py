"""Conversations, as the terminal, the web page and the channels share them."""
