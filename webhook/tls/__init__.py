"""Issuing certificates, and the order in which a CA is rotated. No clock and no cluster."""
