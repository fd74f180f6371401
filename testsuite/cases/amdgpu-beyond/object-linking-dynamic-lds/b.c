extern __attribute__((address_space(3), aligned(16))) int rest[];
int from_rest(int i) { return rest[i]; }
