variable = function; wanted = late; late = later + 1; later = 0x40;
