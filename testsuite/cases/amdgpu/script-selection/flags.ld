SECTIONS {
  .writable : { INPUT_SECTION_FLAGS(SHF_ALLOC & SHF_WRITE) *(.item.*) }
  .readable : { KEEP(INPUT_SECTION_FLAGS(!SHF_WRITE) *(.item.* .variable)) }
}
