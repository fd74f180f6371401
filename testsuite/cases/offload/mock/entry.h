// Offload entries as clang lays them out, for tests that have only a C compiler.
// KIND is 1 for OpenMP, 2 for CUDA and 4 for HIP. OLD_SECTION selects the layout of clang 19.
#include <stdint.h>
#include <stdio.h>
#ifdef OLD_SECTION
struct entry { void *address; const char *name; uint64_t size; uint32_t flags, data; };
#define FIELDS(name, size, flags, data, slot) {&name, #name, size, flags, data}
#define SECTION OLD_SECTION
#else
struct entry { uint64_t zero; uint16_t version, kind; uint32_t flags; void *address; const char *name; uint64_t size, data; void *slot; };
#define FIELDS(name, size, flags, data, slot) {0, 1, KIND, flags, &name, #name, size, data, slot}
#define SECTION "llvm_offload_entries"
#endif
#define ENTRY(name, ...) \
  __attribute__((weak, section(SECTION), aligned(8))) struct entry entry_##name = FIELDS(name, __VA_ARGS__)
#define KERNEL(name) char name; ENTRY(name, 0, 0, 0, 0)
#define VARIABLE(name, flags, data) int name; ENTRY(name, 4, flags, data, 0)
#define MANAGED(name) int name, *slot_##name; ENTRY(name, 4, 1, 16, &slot_##name)
#define DEVICE_CODE(file) \
  __asm__(".pushsection .llvm.offloading, \"e\", %0x6fff4c0b; .balign 8; .incbin \"" file "\"; .popsection")
