SECTIONS { .more : { *(.text.more) } .constants : { *(.rodata) } } INSERT AFTER .data;
SECTIONS { .stamp : { stamp = .; LONG(1) } } INSERT BEFORE .text;
