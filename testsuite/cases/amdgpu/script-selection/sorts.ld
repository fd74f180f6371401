SECTIONS {
  .by_name : { *(SORT(.item.[bc])) *(SORT_BY_NAME(SORT_BY_ALIGNMENT(.item.a))) }
  .by_priority : { *(SORT_BY_INIT_PRIORITY(.item.[0-9]*)) }
  .unsorted : { *(SORT_NONE(.other) SORT_NONE(.item.*)) }
}
