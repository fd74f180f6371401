//! A cubin's line table, as ptxas 12.9 and 13.0 write it.
//!
//! `-lineinfo` gives line programs with no unit that refers to them, and records inlining in the
//! programs themselves. An extra opcode sets two registers: the number of the row that holds the
//! call site, counted from 1 in each sequence, and the inlined function's name. The name is an
//! offset in `.debug_str` from a base that an extra word at the end of the header holds.

use super::{Frame, Position, Reader, source_path};
use gimli::{
    DebugLineOffset, DebugStrOffset, DwLne, LineInstruction, LineRow, Reader as _, Section,
};

const SET_INLINED_CALL: DwLne = DwLne(0x90);

type Program = gimli::IncompleteLineProgram<Reader>;

struct Row {
    address: u64,
    file: u64,
    line: u32,
    column: u32,
    /// The row of the call site, from 1; 0 if the code is not inlined.
    caller: usize,
    function: Option<Reader>,
}

struct Sequence {
    /// Not empty.
    rows: Vec<Row>,
    end: u64,
    /// Which of [`CubinLines::files`] the rows refer to.
    program: usize,
}

#[derive(Default)]
pub struct CubinLines {
    /// By first address.
    sequences: Vec<Sequence>,
    /// Each program's paths, by file number.
    files: Vec<Vec<Option<String>>>,
}

impl CubinLines {
    pub fn read(dwarf: &gimli::Dwarf<Reader>) -> Self {
        let mut lines = Self::default();
        let mut offset = 0;
        while let Ok(program) = dwarf.debug_line.program(DebugLineOffset(offset), 8, None, None) {
            let header = program.header();
            offset += usize::from(header.format().initial_length_size()) + header.unit_length();
            // A damaged program still gives the sequences before the damage.
            let _ = lines.read_sequences(dwarf, program.clone());
            lines.files.push(paths(dwarf, &program));
        }
        lines.sequences.sort_by_key(|sequence| sequence.rows[0].address);
        lines
    }

    fn read_sequences(
        &mut self,
        dwarf: &gimli::Dwarf<Reader>,
        mut program: Program,
    ) -> gimli::Result<()> {
        let names_start = names_start(dwarf, &program)?;
        let mut instructions = program.header().instructions();
        let mut state = LineRow::new(program.header());
        let (mut rows, mut caller, mut function) = (Vec::new(), 0, None);
        while let Some(instruction) = instructions.next_instruction(program.header())? {
            if let LineInstruction::UnknownExtended(SET_INLINED_CALL, mut operands) = instruction {
                caller = operands.read_uleb128()? as usize;
                let name = names_start.saturating_add(operands.read_uleb128()? as usize);
                function = dwarf.string(DebugStrOffset(name)).ok().filter(|_| caller != 0);
                continue;
            }
            if !state.execute(instruction, &mut program)? {
                continue;
            }
            if !state.end_sequence() {
                rows.push(Row::new(&state, caller, function.clone()));
            } else if !rows.is_empty() {
                let (rows, end) = (std::mem::take(&mut rows), state.address());
                self.sequences.push(Sequence { rows, end, program: self.files.len() });
                (caller, function) = (0, None);
            }
            state.reset(program.header());
        }
        Ok(())
    }

    /// The innermost frame first. The outermost has no name.
    pub fn frames(&self, address: u64) -> Vec<Frame> {
        let has_started = |sequence: &Sequence| sequence.rows[0].address <= address;
        let started = &self.sequences[..self.sequences.partition_point(has_started)];
        let Some(sequence) = started.last().filter(|sequence| address < sequence.end) else {
            return Vec::new();
        };
        let (rows, files) = (&sequence.rows, &self.files[sequence.program]);
        let innermost = rows.partition_point(|row| row.address <= address).checked_sub(1);
        // A call site precedes the code inlined there, so the walk ends.
        let call_site =
            |&index: &usize| rows[index].caller.checked_sub(1).filter(|&row| row < index);
        let frame = |row: &Row| {
            let file = files.get(row.file as usize).cloned().flatten();
            Frame {
                function: row.function.as_ref().map(|name| name.to_vec()),
                position: file.map(|file| Position { file, line: row.line, column: row.column }),
            }
        };
        std::iter::successors(innermost, call_site).map(|index| frame(&rows[index])).collect()
    }
}

impl Row {
    fn new(state: &LineRow, caller: usize, function: Option<Reader>) -> Self {
        let line = state.line().map_or(0, |line| line.get() as u32);
        let column = match state.column() {
            gimli::ColumnType::LeftEdge => 0,
            gimli::ColumnType::Column(column) => column.get() as u32,
        };
        Self { address: state.address(), file: state.file_index(), line, column, caller, function }
    }
}

/// The header's last word. It is something else in a program without inlining, and unused then.
fn names_start(dwarf: &gimli::Dwarf<Reader>, program: &Program) -> gimli::Result<usize> {
    let mut section = dwarf.debug_line.reader().clone();
    let header_end = program.header().raw_program_buf().offset_from(&section);
    section.skip(header_end - size_of::<u32>())?;
    Ok(section.read_u32()? as usize)
}

fn paths(dwarf: &gimli::Dwarf<Reader>, program: &Program) -> Vec<Option<String>> {
    let header = program.header();
    let path = |number| {
        let file = header.file(number)?;
        let parts = file.directory(header).into_iter().chain([file.path_name()]);
        Some(source_path(parts.filter_map(|part| dwarf.attr_line_string(part).ok())))
    };
    (0..=header.file_names().len() as u64).map(path).collect()
}
