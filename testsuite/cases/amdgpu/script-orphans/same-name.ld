SECTIONS { .text : { mark = .; } .orphan.read : { BYTE(1) } .empty : { *(.nothing) } .comment 0 : { *(.comment) } }
