"""Results as terminal text, HTML, CSV and LaTeX."""
