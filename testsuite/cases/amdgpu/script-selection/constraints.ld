SECTIONS {
  .items : ONLY_IF_RO { *(.item.*) }
  .others : ONLY_IF_RO { *(.other) }
  .others : ONLY_IF_RW { *(.other) }
  .items : ONLY_IF_RW { *(.item.*) }
}
