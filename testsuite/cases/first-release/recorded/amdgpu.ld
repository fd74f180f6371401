/* The default layout of AMDGPU code objects. These rules are always in force; edit one and pass
   the file with -T to replace it. An input section that no rule names keeps its own name.

   The output sections are then ordered by kind: notes, dynamic tables, constants, code, data that
   is read-only after relocation, data, zeroed data, and all that is not loaded. Each change of
   permissions starts a segment. To choose the order yourself, write SECTIONS in place of
   OVERWRITE_SECTIONS. */
OVERWRITE_SECTIONS
{
  .rodata           : { *(.rodata .rodata.*) }
  .text             : { *(.text .text.*) }
  .init_array       : { *(.init_array .init_array.*) }
  .fini_array       : { *(.fini_array .fini_array.*) }
  .ctors            : { *(.ctors .ctors.*) }
  .dtors            : { *(.dtors .dtors.*) }
  .data.rel.ro      : { *(.data.rel.ro .data.rel.ro.*) }
  .data             : { *(.data .data.*) }
  .bss.rel.ro       : { *(.bss.rel.ro .bss.rel.ro.*) }
  .bss              : { *(.bss .bss.* COMMON) }
  .gcc_except_table : { *(.gcc_except_table .gcc_except_table.*) }
  .ldata            : { *(.ldata .ldata.*) }
  .lrodata          : { *(.lrodata .lrodata.*) }
  .lbss             : { *(.lbss .lbss.*) }
  .sdata            : { *(.sdata .sdata.*) }
  .srodata          : { *(.srodata .srodata.*) }
  .sbss             : { *(.sbss .sbss.*) }
}
