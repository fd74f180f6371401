// An object with nothing in it.
