"""Doing the work that several kinds share: requests, commands and MCP connections."""
