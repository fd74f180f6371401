int puts(const char *);
int main(void) { return puts("the host runs") < 0; }
