"""Thin fronts for other tools: pytest, PyInstaller and Cloudflare's Workers."""
