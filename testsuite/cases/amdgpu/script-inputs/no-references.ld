NOCROSSREFS(.text .data)
