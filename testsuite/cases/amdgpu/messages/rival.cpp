namespace geometry {
int area(int, int) { return 0; }
}
