"""One env that is written in Python: making it, and holding it to the contract."""
