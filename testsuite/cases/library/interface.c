/* Calls every function of gpuld.h, in a folder with the bundled example host.o, nvcc.o,
 * libhip.so and the stand-in for ptxas. It prints
 * nothing unless a check fails, and leaves its results for the test to compare. */

#define _POSIX_C_SOURCE 200809L

#include <assert.h>
#include <dirent.h>
#include <gpuld.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { THREADS = 16, ROUNDS = 5, MOST_BYTES = 4 << 20, STACK = 256 << 10 };

static gpuld_options *options;
/* By vendor. */
static gpuld_input objects[2][2];
static gpuld_result *images[2];

static gpuld_input load(const char *name) {
  FILE *file = fopen(name, "rb");
  void *data = calloc(MOST_BYTES, 1);
  assert(file && data);
  gpuld_input input = {name, data, fread(data, 1, MOST_BYTES, file)};
  assert(feof(file) && fclose(file) == 0);
  return input;
}

static gpuld_result *save(const char *name, gpuld_result *result) {
  assert(gpuld_result_ok(result) && gpuld_result_diagnostic_count(result) == 0);
  FILE *file = fopen(name, "wb");
  assert(file && fwrite(gpuld_result_data(result), gpuld_result_size(result), 1, file) == 1);
  assert(fclose(file) == 0);
  return result;
}

static void fails(gpuld_result *result, const char *code, const char *part) {
  const gpuld_diagnostic *first = gpuld_result_diagnostic(result, 0);
  assert(!gpuld_result_ok(result) && !gpuld_result_data(result) && gpuld_result_size(result) == 0);
  assert(first->severity == GPULD_ERROR && strcmp(first->code, code) == 0);
  assert(strstr(first->message, part) && strstr(first->text, first->message));
  gpuld_result_free(result);
}

static void makes_each_kind_of_file(void) {
  images[0] = save("saxpy.hsaco", gpuld_link(objects[0], 2, options));
  images[1] = save("saxpy.cubin", gpuld_link(objects[1], 2, options));
  assert(strstr(gpuld_result_map_text(images[0]), "the_answer"));
  assert(strstr(gpuld_result_map_json(images[1]), "\"target\": \"sm_80\""));
  gpuld_input hsaco = load("saxpy.hsaco"), cubin = load("saxpy.cubin"), host = load("host.o");
  gpuld_result_free(save("saxpy.hipfb", gpuld_bundle(&hsaco, 1, options)));
  gpuld_result_free(save("saxpy.fatbin", gpuld_fatbin(&cubin, 1, options)));
  gpuld_result_free(save("device.o", gpuld_wrap(&host, 1, options)));
  const char *arch = "-arch=sm_86";
  gpuld_input nvcc = load("nvcc.o"), library = load("libhip.so");
  gpuld_options_add_dlink_flags(options, &arch, 1);
  gpuld_result_free(save("dlink.o", gpuld_dlink(&nvcc, 1, options)));

  gpuld_result *slimmed = save("slim.so", gpuld_slim(&library, NULL));
  assert(gpuld_result_text(slimmed) && gpuld_result_json(slimmed)[0] == '{' && !gpuld_result_html(slimmed));
  gpuld_result_free(slimmed);
  const char *unknown = "--no-such-flag";
  gpuld_slim_options *refused = gpuld_slim_options_new();
  gpuld_slim_options_add_flags(refused, &unknown, 1);
  fails(gpuld_slim(&library, refused), "usage", unknown);
  gpuld_slim_options_free(refused);
}

static void reports(gpuld_result *result, bool passed, const char *part) {
  assert(gpuld_result_ok(result) && gpuld_result_passed(result) == passed && !gpuld_result_data(result));
  assert(strstr(gpuld_result_text(result), part) && strstr(gpuld_result_json(result), part));
  gpuld_result_free(result);
}

static void views_a_file(void) {
  gpuld_input cubin = load("saxpy.cubin");
  gpuld_result *inspection = gpuld_inspect(&cubin, 1, NULL);
  assert(strstr(gpuld_result_html(inspection), "<html"));
  reports(inspection, true, "sm_80");

  const char *places[] = {"saxpy+0x20", "nowhere", NULL};
  reports(gpuld_locate(&cubin, places, 1, NULL), true, ".text.saxpy");
  reports(gpuld_locate(&cubin, places, 2, NULL), false, "nowhere");
  fails(gpuld_locate(&cubin, places, 3, NULL), "usage", "NULL");
  fails(gpuld_locate(NULL, places, 1, NULL), "usage", "NULL");

  const char budget[] = "ASSERT(KERNEL_REGISTERS(*) <= 4, \"over budget\")", *script = "-Tbudget.ld";
  gpuld_view_options *view = gpuld_view_options_new();
  gpuld_view_options_add_flags(view, &script, 1);
  gpuld_view_options_add_file(view, "budget.ld", budget, strlen(budget));
  reports(gpuld_check(&cubin, 1, view), false, "over budget");
  gpuld_view_options_free(view);
}

/* Linux lists a thread for a moment after it has been joined. */
static void assert_threads(int expected) {
  for (int tries = 0, count = -1; count != expected; tries++) {
    assert(tries < 100000);
    DIR *folder = opendir("/proc/self/task");
    for (count = -2; readdir(folder);)
      count++;
    closedir(folder);
  }
}

static void leaves_no_thread_and_no_handler(void) {
  const char *threads = "--threads=4";
  gpuld_input inputs[] = {objects[1][0], load("scale.ptx")};
  inputs[0].size = MOST_BYTES; /* Padding makes it worth threads. */
  gpuld_options *compiling = gpuld_options_new();
  gpuld_options_add_flags(compiling, &threads, 1);
  fails(gpuld_link(inputs, 2, compiling), "tool", "no compiler");
  gpuld_options_set_toolchain(compiling, NULL, NULL, "./ptxas");
  gpuld_result_free(save("from-ptx.cubin", gpuld_link(inputs, 2, compiling)));
  gpuld_options_free(compiling);

  assert_threads(2);
  const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGXFSZ, SIGBUS, SIGCHLD};
  for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) {
    struct sigaction action;
    assert(sigaction(signals[i], NULL, &action) == 0);
    assert(action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN);
  }
}

static void *link_again(void *unused) {
  for (int i = 0; i < 2 * ROUNDS; i++) {
    gpuld_result *again = gpuld_link(objects[i % 2], 2, options), *first = images[i % 2];
    assert(gpuld_result_size(again) == gpuld_result_size(first));
    assert(memcmp(gpuld_result_data(again), gpuld_result_data(first), gpuld_result_size(first)) == 0);
    gpuld_result_free(again);
  }
  return unused;
}

static void threads_agree(void) {
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++)
    assert(pthread_create(&threads[i], NULL, link_again, NULL) == 0);
  for (int i = 0; i < THREADS; i++)
    assert(pthread_join(threads[i], NULL) == 0);
}

static void a_warning_comes_with_the_image(void) {
  const char *flags[] = {"-e", "nowhere"};
  gpuld_options *doubtful = gpuld_options_new();
  gpuld_options_add_flags(doubtful, flags, 2);
  gpuld_result *result = gpuld_link(objects[0], 2, doubtful);
  gpuld_options_free(doubtful);

  assert(gpuld_result_ok(result) && !gpuld_result_map_text(result) && !gpuld_result_map_json(result));
  assert(gpuld_result_diagnostic(result, 0)->severity == GPULD_WARNING);
  assert(!gpuld_result_diagnostic(result, gpuld_result_diagnostic_count(result)));
  gpuld_result_free(result);
}

static void an_error_has_its_parts(void) {
  gpuld_result *result = gpuld_link(objects[1], 1, NULL);
  const gpuld_diagnostic *error = gpuld_result_diagnostic(result, 0);
  assert(strcmp(error->symbol, "scale") == 0 && strcmp(error->file, "kernel.cubin") == 0);
  assert(error->note_count > 0 && strstr(error->notes[0], "kernel.cubin"));
  fails(result, "undefined-symbol", "scale");
}

static void mistakes_are_diagnostics(void) {
  gpuld_input cut = {"cut.o", objects[0][0].data, 100};
  gpuld_input nameless = {NULL, "", 0}, absent = {"a.o", NULL, 1}, empty = {"\xff.o", NULL, 0};
  gpuld_result *damaged = gpuld_link(&cut, 1, NULL);
  assert(strstr(gpuld_result_diagnostic(damaged, 0)->help, "build it again"));
  fails(damaged, "bad-input", "cut.o");
  fails(gpuld_link(NULL, 0, NULL), "usage", "no inputs");
  fails(gpuld_link(NULL, 1, NULL), "usage", "NULL");
  fails(gpuld_link(&nameless, 1, NULL), "usage", "NULL");
  fails(gpuld_link(&absent, 1, NULL), "usage", "NULL");
  fails(gpuld_link(&empty, 1, NULL), "bad-input", ".o is empty");

  const char *flags[] = {"--version", "--help", "--no-such-flag", NULL};
  const char *reasons[] = {"prints", "prints", "--no-such-flag", "NULL"};
  for (int i = 0; i < 4; i++) {
    gpuld_options *refused = gpuld_options_new();
    gpuld_options_add_flags(refused, &flags[i], 1);
    gpuld_options_set_map(refused, true);
    fails(gpuld_link(objects[0], 2, refused), "usage", reasons[i]);
    gpuld_options_free(refused);
  }
  gpuld_options_free(NULL);
  gpuld_result_free(NULL);
}

static void *check_all(void *unused) {
  assert(strchr(gpuld_version(), '.'));
  objects[0][0] = load("kernel.o"), objects[0][1] = load("scale.o");
  objects[1][0] = load("kernel.cubin"), objects[1][1] = load("scale.cubin");
  const char script[] = "the_answer = 42;", *flags[] = {"-T", "answer.ld"};
  options = gpuld_options_new();
  gpuld_options_add_file(options, "answer.ld", script, strlen(script));
  gpuld_options_add_flags(options, flags, 2);
  gpuld_options_set_map(options, true);
  gpuld_options_set_compress(options, true);

  makes_each_kind_of_file();
  views_a_file();
  leaves_no_thread_and_no_handler();
  threads_agree();
  a_warning_comes_with_the_image();
  an_error_has_its_parts();
  mistakes_are_diagnostics();
  return unused;
}

int main(void) {
  pthread_attr_t small;
  pthread_t thread;
  assert(pthread_attr_init(&small) == 0 && pthread_attr_setstacksize(&small, STACK) == 0);
  assert(pthread_create(&thread, &small, check_all, NULL) == 0);
  return pthread_join(thread, NULL);
}
