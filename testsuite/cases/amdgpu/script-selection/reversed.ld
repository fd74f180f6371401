SECTIONS { .all : { *(REVERSE(.item.*)) } }
