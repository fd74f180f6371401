# A function with DEPTH others inlined in it, each in the one before. Assemble it with --defsym DEPTH=N.

	.macro abbreviation number, tag
	.byte \number, \tag, 1  # It has children,
	.byte 0x11, 0x01        # a start,
	.byte 0x12, 0x0b        # and a size.
	.byte 0, 0
	.endm

	.macro entry number
	.byte \number
	.quad function
	.byte 4
	.endm

	.text
	.globl function
	.type function, @function
function:
	.long 0
	.size function, 4

	.section .debug_line
	.byte 0

	.section .debug_abbrev
	abbreviation 1, 0x11    # A unit
	abbreviation 2, 0x2e    # A function
	abbreviation 3, 0x1d    # An inlined function
	.byte 0

	.section .debug_info
	.long 2f - 1f
1:	.short 4
	.long 0
	.byte 8
	entry 1
	entry 2
	.rept DEPTH
	entry 3
	.endr
	.fill DEPTH + 2
2:
