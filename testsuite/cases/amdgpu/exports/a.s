	.macro define name, binding, type
	.\binding \name
	.type \name,@\type
\name:	.long 0
	.size \name, 4
	.endm
	.text
	define function, globl, function
	define weak_function, weak, function
	define _ZN5space4nameEi, globl, function
	define _start, globl, function
	.data
	define variable, globl, object
	define weak_variable, weak, object
	define label, globl, notype
	.p2align 3
	.quad function, weak_function, _ZN5space4nameEi, variable, weak_variable, label
