included = 1;
