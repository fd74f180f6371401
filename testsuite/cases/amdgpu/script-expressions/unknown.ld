value = no_such_symbol + 1;
