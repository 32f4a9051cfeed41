"""Run management: listing, deleting, importing and naming runs."""
