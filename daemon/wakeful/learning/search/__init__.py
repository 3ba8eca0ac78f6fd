"""Search by words and by meaning, over memory and past runs."""
