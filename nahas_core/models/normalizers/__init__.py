"""The affine normalization contract and the built-in normalizers."""
