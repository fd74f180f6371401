/* gpuld: a GPU device linker and offload wrapper for AMDGPU and NVIDIA code, from memory to memory.
 *
 * No function prints or exits, and none keeps a pointer that it was given. Without a toolchain, none
 * opens a file or starts a process. Any number of threads may call them at once. They may share
 * options and results, as long as none of them changes or frees one meanwhile. A call needs at most
 * 256 KiB of the caller's stack, and its threads have ended when it returns.
 *
 * Bad input, bad options and defects of gpuld come back as diagnostics. Strings end with a NUL, and
 * those that gpuld returns are UTF-8.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0
 */

#ifndef GPULD_H
#define GPULD_H

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The library's version, such as "0.1.0". */
const char *gpuld_version(void);

/* ---- Options ---- */

/* How to link and to pack. Make it once, and use it for any number of calls. If a function below
 * refuses its arguments, every call with these options fails and says why. */
typedef struct gpuld_options gpuld_options;

/* No flags, no files, no toolchain, no map and no compression. Never NULL. */
gpuld_options *gpuld_options_new(void);
/* Does nothing with NULL. */
void gpuld_options_free(gpuld_options *options);

/* Adds options of `gpuld link`, one word each, for gpuld_link and the device links of gpuld_wrap
 * and gpuld_dlink. Those that would print, write a file or name a compiler are refused. A file that
 * they name must have been added before. */
void gpuld_options_add_flags(gpuld_options *options, const char *const *flags, size_t count);
/* The same for options of `gpuld dlink`, such as -gencode and -fatbin, for gpuld_dlink. */
void gpuld_options_add_dlink_flags(gpuld_options *options, const char *const *flags, size_t count);
/* Makes a copy of `data` the file called `name`, for the flags and scripts that name it: -T,
 * --version-script, -l, INCLUDE and the like. They see no other files. */
void gpuld_options_add_file(gpuld_options *options, const char *name, const void *data, size_t size);
/* Whether gpuld_link also makes a map. */
void gpuld_options_set_map(gpuld_options *options, bool map);
/* Whether gpuld_bundle, gpuld_fatbin, gpuld_wrap and gpuld_dlink compress the device code. */
void gpuld_options_set_compress(gpuld_options *options, bool compress);
/* The only programs that a call may run. Each may be NULL. `llvm` is the llvm-lto2 or clang that
 * compiles bitcode. `cuda` is the toolkit whose bin/ptxas compiles PTX and whose bin/nvlink optimizes
 * LTO IR. `ptxas` takes the place of that toolkit's. What they print comes back as diagnostics. */
void gpuld_options_set_toolchain(gpuld_options *options, const char *llvm, const char *cuda, const char *ptxas);

/* The options of gpuld_inspect, gpuld_check or gpuld_locate. The functions are as above, and the
 * flags are those of the call's command. */
typedef struct gpuld_view_options gpuld_view_options;
gpuld_view_options *gpuld_view_options_new(void);
void gpuld_view_options_free(gpuld_view_options *options);
void gpuld_view_options_add_flags(gpuld_view_options *options, const char *const *flags, size_t count);
void gpuld_view_options_add_file(gpuld_view_options *options, const char *name, const void *data, size_t size);

/* The same for gpuld_slim. */
typedef struct gpuld_slim_options gpuld_slim_options;
gpuld_slim_options *gpuld_slim_options_new(void);
void gpuld_slim_options_free(gpuld_slim_options *options);
void gpuld_slim_options_add_flags(gpuld_slim_options *options, const char *const *flags, size_t count);

/* ---- Calls ---- */

/* The contents of a file. Its kind is told from the bytes, which need no alignment. */
typedef struct gpuld_input {
  const char *name; /* What diagnostics and the map call it. */
  const void *data;
  size_t size;
} gpuld_input;

/* Each call below returns one, never NULL, which the caller frees. Its `options` may be NULL. */
typedef struct gpuld_result gpuld_result;

/* Links device code, as `gpuld link -shared FLAGS INPUTS` does. The inputs decide the vendor and the
 * processor: AMDGPU objects; cubins, fat binaries and objects from `nvcc -dc`; archives of these;
 * and linker scripts. */
gpuld_result *gpuld_link(const gpuld_input *inputs, size_t count, const gpuld_options *options);

/* Puts linked AMDGPU code objects, one for each target, into an offload bundle. */
gpuld_result *gpuld_bundle(const gpuld_input *images, size_t count, const gpuld_options *options);

/* Puts cubins and PTX texts into a fat binary. */
gpuld_result *gpuld_fatbin(const gpuld_input *images, size_t count, const gpuld_options *options);

/* Links the device code in host objects and archives from `clang --offload-new-driver`, and makes
 * the host object that registers it, as `gpuld wrap --emit-object` does. */
gpuld_result *gpuld_wrap(const gpuld_input *inputs, size_t count, const gpuld_options *options);

/* The same for objects and archives from `nvcc -dc`, as `gpuld dlink` does. */
gpuld_result *gpuld_dlink(const gpuld_input *inputs, size_t count, const gpuld_options *options);

/* Makes the device code in one finished library, program or wheel smaller, as `gpuld slim` does. The
 * result has the new file, and a report of what was saved. */
gpuld_result *gpuld_slim(const gpuld_input *input, const gpuld_slim_options *options);

/* Reports the device images in files of any kind, as `gpuld inspect` does. */
gpuld_result *gpuld_inspect(const gpuld_input *inputs, size_t count, const gpuld_view_options *options);

/* Applies the assertions of the script that -T names to finished files, as `gpuld check` does. One
 * that fails does not fail the call, so ask gpuld_result_passed. */
gpuld_result *gpuld_check(const gpuld_input *inputs, size_t count, const gpuld_view_options *options);

/* Reports the section, symbol and source line of places such as "0x1e04" or "saxpy+0x20" in one file,
 * as `gpuld where` does. A place with no answer gives an error, and does not fail the call. */
gpuld_result *gpuld_locate(const gpuld_input *input, const char *const *places, size_t count,
                           const gpuld_view_options *options);

/* ---- Results ---- */

typedef enum gpuld_severity { GPULD_WARNING = 1, GPULD_ERROR = 2 } gpuld_severity;

/* One problem. Later versions may add fields at the end. Programs match on `code`; the wording may
 * change in any release. */
typedef struct gpuld_diagnostic {
  gpuld_severity severity;
  const char *code;         /* The kind of problem, such as "undefined-symbol". */
  const char *text;         /* All of it, for people, without a final newline. */
  const char *message;      /* One line that states the problem. */
  const char *file;         /* The input at fault, as "name" or "archive(member)", or NULL. */
  const char *symbol;       /* The symbol at fault, as the inputs spell it, or NULL. */
  const char *help;         /* What to try, or NULL. */
  const char *const *notes; /* Places and values that bear on it. */
  size_t note_count;
} gpuld_diagnostic;

/* What these return is valid until the result is freed. */

/* Whether the call succeeded. If not, at least one diagnostic is an error. */
bool gpuld_result_ok(const gpuld_result *result);
/* Whether it succeeded, and also every assertion of gpuld_check holds and every place of gpuld_locate
 * has an answer. */
bool gpuld_result_passed(const gpuld_result *result);
/* The file that the call has made; NULL and 0 after a failure, or if it only reports. */
const void *gpuld_result_data(const gpuld_result *result);
size_t gpuld_result_size(const gpuld_result *result);
/* The map, if it was asked for and the link got as far as a layout; otherwise NULL. */
const char *gpuld_result_map_text(const gpuld_result *result);
const char *gpuld_result_map_json(const gpuld_result *result);
/* The call's report, as its command prints it: plainly, under --json, and for gpuld_inspect under
 * --html. NULL if there is none. */
const char *gpuld_result_text(const gpuld_result *result);
const char *gpuld_result_json(const gpuld_result *result);
const char *gpuld_result_html(const gpuld_result *result);
/* The errors and warnings, in the order in which they were found. NULL past the last. */
size_t gpuld_result_diagnostic_count(const gpuld_result *result);
const gpuld_diagnostic *gpuld_result_diagnostic(const gpuld_result *result, size_t index);
/* Does nothing with NULL. */
void gpuld_result_free(gpuld_result *result);

#ifdef __cplusplus
}
#endif

#endif
