void inner();
void outer() { inner(); }
