"""Error rates of the verdict, and flexibility sweeps."""
