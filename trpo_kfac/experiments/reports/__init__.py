"""From run folders to statistics, figures, tables and a page. Nothing here loads TensorFlow."""
