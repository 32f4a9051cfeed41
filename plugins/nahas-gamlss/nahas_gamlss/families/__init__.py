"""Distribution families, with the names and parameters of R's gamlss."""

from nahas_gamlss.families.family import Family, LocationScale, Parameter, find_family

__all__ = ["Family", "LocationScale", "Parameter", "find_family"]
