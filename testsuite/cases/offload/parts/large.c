// A program with one very large image, and a runtime that checks that it can read all of it.
#include "../mock/entry.h"
#include <elf.h>
#include <string.h>

VARIABLE(bulk, 0, 0);
DEVICE_CODE("large.images");
static uint64_t size;
static int is_whole, variables;

void *__hipRegisterFatBinary(const char **descriptor) {
  // The bundle's second entry follows the magic, the count, and the host's entry with its name.
  const char *bundle = descriptor[1];
  uint64_t name_length, place[2];
  memcpy(&name_length, bundle + 48, 8);
  memcpy(place, bundle + 56 + name_length, 16);
  const char *image = bundle + place[0];
  const Elf64_Ehdr *header = (const Elf64_Ehdr *)image;
  const Elf64_Shdr *sections = (const Elf64_Shdr *)(image + header->e_shoff);
  for (const Elf64_Shdr *it = sections; it < sections + header->e_shnum; it++)
    is_whole |= it->sh_size > 1u << 31 && !memcmp(image + it->sh_offset + it->sh_size - 4, "last", 4);
  size = place[1];
  return &size;
}
void __hipRegisterVar(void) { variables++; }
void __hipRegisterFunction(void) {}
void __hipRegisterManagedVar(void) {}
void __hipRegisterSurface(void) {}
void __hipRegisterTexture(void) {}
void __hipUnregisterFatBinary(void) {}

int main(void) {
  printf("registered an image of %lu bytes and %d variable\n", size, variables);
  return !is_whole || variables != 1;
}
