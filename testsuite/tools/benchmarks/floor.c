// floor LIST BYTES: read every file that LIST names, one a line, and write BYTES bytes to floor.out.
// That is the I/O of a link with none of its work, done in the plainest way: on one thread, by
// read and write. A linker that maps its inputs and skips parts of them can beat it.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char buffer[1 << 17];

static void check(int ok, const char *what) {
  if (!ok) perror(what), exit(1);
}

int main(int argc, char **argv) {
  if (argc != 3) return fputs("usage: floor LIST BYTES\n", stderr), 2;
  FILE *list = fopen(argv[1], "r");
  check(list != NULL, argv[1]);
  for (char path[4096]; fgets(path, sizeof path, list);) {
    path[strcspn(path, "\n")] = 0;
    int input = open(path, O_RDONLY);
    check(input >= 0, path);
    while (read(input, buffer, sizeof buffer) == sizeof buffer) {}
    close(input);
  }
  unlink("floor.out");  // ext4 flushes a file that was truncated and rewritten.
  int output = open("floor.out", O_WRONLY | O_CREAT, 0644);
  check(output >= 0, "floor.out");
  for (size_t left = strtoull(argv[2], NULL, 10); left > 0;) {
    ssize_t written = write(output, buffer, left < sizeof buffer ? left : sizeof buffer);
    check(written > 0, "floor.out");
    left -= written;
  }
}
