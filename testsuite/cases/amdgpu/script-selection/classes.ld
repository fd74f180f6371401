SECTIONS { CLASS(letters) { *(.item.[a-c]) } .rest : { *(.item.*) } .letters : { CLASS(letters) } }
