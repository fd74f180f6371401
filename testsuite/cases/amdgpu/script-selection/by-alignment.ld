SECTIONS { .all : { *(SORT_BY_ALIGNMENT(SORT_BY_NAME(.item.*))) } }
