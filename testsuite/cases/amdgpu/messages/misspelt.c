int clamp_to_rnage(int x) { return x; }
