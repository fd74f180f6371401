INCLUDE part.ld
SECTIONS {
  INCLUDE "lib/part.ld"
  .variables : { INCLUDE rules.ld }
}
