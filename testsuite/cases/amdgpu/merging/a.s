	.section .rodata.str1.1,"aMS",@progbits,1
hello:	.asciz "hello, world"
.Ltail:	.asciz "world"
.Lempty: .asciz ""
unused:	.asciz "never used"
	.section .rodata.str1.8,"aMS",@progbits,1
	.p2align 3
.Laligned: .asciz "world"
	.section .rodata.str2.2,"aMS",@progbits,2
	.p2align 1
.Lwide:	.short 'h', 0x100, 0
	.section .rodata.cst4,"aM",@progbits,4
	.p2align 2
.Lfour:	.long 1, 2, 1
	.section .rodata.cst16,"aM",@progbits,16
	.p2align 4
.Lsixteen: .quad 1, 2
	.section .debug_str,"MS",@progbits,1
.Lname:	.asciz "name"
	.asciz "surname"
	.section .debug_info,"",@progbits
	.long .Lname, .Lname + 5
	.data
	.globl a
a:	.quad hello + 7, .Ltail, .Lempty, .Laligned, .Lwide, .Lfour + 8, .Lsixteen, .rodata.str1.1 + 14
