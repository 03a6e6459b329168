"""Signed commands, and the pipelines that are made of them."""
