"""Normalizers, ridge, conformal intervals and networks."""
