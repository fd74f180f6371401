	.data
kept:	.quad .Lused
.Lused:	.long 1
.Lunused: .long 2
