"""Weights and calibration: arrays in, arrays out."""
