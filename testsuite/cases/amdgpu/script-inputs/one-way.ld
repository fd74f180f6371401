NOCROSSREFS_TO(.data .text)
