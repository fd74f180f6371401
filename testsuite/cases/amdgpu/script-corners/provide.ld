SECTIONS { PROVIDE(provided = 1); .text : { *(.text) } PROVIDE(provided = 2); }
