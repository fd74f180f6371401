/* The default layout of a cubin. Each of these sections is an address space with a location
   counter of its own, which starts at 0; the driver decides where the spaces lie. */
SECTIONS
{
  /* __constant__ variables: bank 3, at most 64 KiB. */
  .nv.constant3 : { *(.nv.constant3) }

  /* Global variables with initial values, and the arrays of constructors and destructors. */
  .nv.global.init : { *(.nv.global.init) *(.init_array) *(.fini_array) }

  /* Global variables that start as zero. */
  .nv.global : { *(.nv.global) *(COMMON) }

  /* Each function stays a section of its own, .text.NAME, which a rule can KEEP or /DISCARD/.

     Shared variables are overlaid, so that each kernel has only those that it can reach. A rule
     gives a variable a fixed offset instead:

       .nv.shared : { . = 0x100; *(.nv.shared.VARIABLE) }

     Debug sections are joined by name. */
}
