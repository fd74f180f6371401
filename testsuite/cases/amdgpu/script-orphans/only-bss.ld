SECTIONS { begin = .; . = 0x100; .bss : { *(.bss) } finish = .; }
