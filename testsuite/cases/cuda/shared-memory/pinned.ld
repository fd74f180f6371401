/* Gives one shared variable a fixed offset; the program's results stay the same. */
SECTIONS { .nv.shared : { . = 0x200; *(.nv.shared.both) } }
