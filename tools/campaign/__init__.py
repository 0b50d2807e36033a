"""Tune, reschedule and weaken hundreds of kernels, and compare what they compute on a fully loaded GPU."""
