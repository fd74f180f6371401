/* Links device code of either vendor in this process, and prints the map.
 *
 *     cc link.c $(pkg-config --cflags --libs gpuld) -o link
 *     ./link saxpy.hsaco saxpy/kernel.o saxpy/scale.o
 *     ./link saxpy.cubin saxpy/kernel.cubin saxpy/scale.cubin
 */

#include <gpuld.h>
#include <stdio.h>
#include <stdlib.h>

static void fail(const char *path) {
  perror(path);
  exit(EXIT_FAILURE);
}

/* A compiler would have these bytes in memory already. */
static gpuld_input read_input(const char *path) {
  FILE *file = fopen(path, "rb");
  long size = file && fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
  void *data = size < 0 ? NULL : malloc((size_t)size + 1);
  if (!data || fseek(file, 0, SEEK_SET) != 0 || fread(data, 1, (size_t)size, file) != (size_t)size)
    fail(path);
  fclose(file);
  return (gpuld_input){.name = path, .data = data, .size = (size_t)size};
}

static void write_output(const char *path, const gpuld_result *result) {
  size_t size = gpuld_result_size(result);
  FILE *file = fopen(path, "wb");
  if (!file || fwrite(gpuld_result_data(result), 1, size, file) != size || fclose(file) != 0)
    fail(path);
}

int main(int argc, char **argv) {
  if (argc < 3) {
    fputs("usage: link OUTPUT INPUT...\n", stderr);
    return EXIT_FAILURE;
  }
  size_t count = (size_t)argc - 2;
  gpuld_input inputs[count];
  for (size_t i = 0; i < count; i++)
    inputs[i] = read_input(argv[i + 2]);

  const char *flags[] = {"--no-undefined"};
  gpuld_options *options = gpuld_options_new();
  gpuld_options_add_flags(options, flags, 1);
  gpuld_options_set_map(options, true);
  gpuld_result *result = gpuld_link(inputs, count, options);

  for (size_t i = 0; i < gpuld_result_diagnostic_count(result); i++)
    fprintf(stderr, "%s\n", gpuld_result_diagnostic(result, i)->text);
  bool ok = gpuld_result_ok(result);
  if (ok) {
    fputs(gpuld_result_map_text(result), stdout);
    write_output(argv[1], result);
  }

  gpuld_result_free(result);
  gpuld_options_free(options);
  for (size_t i = 0; i < count; i++)
    free((void *)inputs[i].data);
  return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
