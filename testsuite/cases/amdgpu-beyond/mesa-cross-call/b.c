void mix(void) {}
