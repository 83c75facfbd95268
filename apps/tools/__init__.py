"""What a language model can do in an account. MCP serves these tools, and the assistant calls them."""
