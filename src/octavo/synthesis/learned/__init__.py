"""Generators of whole scans: GeoGAN and the baselines that its paper compares it with."""
