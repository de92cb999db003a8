import gc

# TensorFlow's import and its graphs make millions of objects, which frequent collections rescan.
gc.set_threshold(50_000)
