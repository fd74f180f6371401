int clamp_to_range(int x) { return x < 0 ? 0 : x; }
int never_called(int x) { return x + 1; }
