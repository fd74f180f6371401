float scale(float factor, float value) { return factor * value; }
