	.rodata
	.byte 1
	.section .rodata.str1.1,"aMS",@progbits,1
	.globl greeting
.Lother: .asciz "other"
greeting: .asciz "hello, world"
	.section .rodata.str2.2,"aMS",@progbits,2
	.p2align 1
.Lwide:	.short 0x100, 0, 'h', 0x100, 0
	.section .rodata.cst4,"aM",@progbits,4
	.p2align 2
.Lfour:	.long 3, 2
	.section .rodata.cst8,"aM",@progbits,8
	.p2align 4
.Leight: .quad 5, 5
	.section .debug_str,"MS",@progbits,1
.Lname:	.asciz "surname"
	.section .debug_info,"",@progbits
	.long .Lname
	.data
	.globl b
b:	.quad .Lother, .Lwide + 4, .Lfour + 4, .Leight + 8
