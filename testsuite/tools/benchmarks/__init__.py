"""The inputs, the stopwatch and the kinds of row of scripts/benchmark."""
