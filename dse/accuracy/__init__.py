"""Predictions against real builds: validation, calibration and vendor reports."""
