"""Figures that were saved earlier, checked and added to those of the logs."""
