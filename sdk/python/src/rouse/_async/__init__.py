"""The client for asyncio. scripts/generate-sync-python writes the package _sync from it, apart from _runtime."""
