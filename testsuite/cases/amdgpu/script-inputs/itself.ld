INCLUDE itself.ld
