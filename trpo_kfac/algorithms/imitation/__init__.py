"""Learning from a dataset of an expert's episodes: behaviour cloning, and GAIL."""
