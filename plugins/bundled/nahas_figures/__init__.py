"""Matplotlib figures and notebook output."""
