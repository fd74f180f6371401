value = 1 / (2 - 2);
