/* Which section each symbol belongs to, and which type it inherits. */
before_all = 1;
SECTIONS {
  at_start = .;
  .text 0x1000 : { inside = .; number_inside = 4; *(.text) absolute_inside = ABSOLUTE(.); }
  between = .;
  . += 0x1000;
  after_gap = .;
  .data : { *(.data) difference = . - variable; masked = . & ~7; }
  alias = function; offset_alias = function + 2; reversed_sum = 2 + variable; product = variable * 1;
  HIDDEN(concealed = variable);
  PROVIDE(wanted = chained + 1); PROVIDE(chained = variable); PROVIDE_HIDDEN(wanted_hidden = 5);
  PROVIDE(unwanted = no_such_symbol); PROVIDE(function = 0);
}
after_all = between;
