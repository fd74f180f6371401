SECTIONS { .zeroes : { *(.bss*) mark = .; } } INSERT AFTER .dynstr;
