"""Behaviour cloning, from a dataset of an expert's episodes. GAIL is in `signals/imitation.py`."""
