"""The loops that NumPy cannot express, compiled by Numba. Nothing here knows of TensorFlow."""
