// Stands in for libomptarget where the device is a GPU, and prints what is registered.
#include <stdint.h>
#include <stdio.h>
struct entry { uint64_t zero; uint16_t version, kind; uint32_t flags; void *address; char *name; uint64_t size, data; void *aux; };
struct image { unsigned char *start, *end; struct entry *first, *last; };
struct descriptor { int count; struct image *images; struct entry *first, *last; };
void __tgt_register_lib(struct descriptor *d) {
  for (struct image *i = d->images; i < d->images + d->count; i++) {
    int shares_table = i->first == d->first && i->last == d->last;
    printf("image %.3s machine=%d table=%d\n", i->start + 1, i->start[18], shares_table);
  }
  for (struct entry *e = d->first; e < d->last; e++) printf("entry %s size=%d\n", e->name, (int)e->size);
}
void __tgt_unregister_lib(struct descriptor *d) { printf("unregister %d\n", d->count); }
