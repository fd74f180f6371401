"""Seeded generators of inputs, for comparing gpuld with the reference tools."""
