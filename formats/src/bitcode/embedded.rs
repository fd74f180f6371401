//! The data that a bitcode module would put in a section, had it been compiled.
//!
//! A host object built with `-flto` holds its device code as the initializer of a global variable.
//! Variables name their section and their initializer by number. Values are numbered in the order of
//! their records: first the module's globals, then its constants.

use super::stream::{self, Abbreviation, Block, Item, Record};
use super::{FUNCTION, MODULE_BLOCK};
use crate::Result;
use std::collections::BTreeSet;

const INFO_BLOCK: u64 = 0;
const CONSTANTS_BLOCK: u64 = 11;

const SECTION_NAME: u64 = 5;
const VARIABLE: u64 = 7;
const ALIAS: u64 = 14;
const IFUNC: u64 = 15;
/// Operands of a variable. Both count from 1, and 0 means none.
const INITIALIZER: usize = 4;
const SECTION: usize = 7;

const SET_TYPE: u64 = 1;
const STRING: u64 = 8;
const TERMINATED_STRING: u64 = 9;

/// The bytes of each variable in `section` that is an array of bytes. They are copies, since bitcode
/// does not keep them at a byte boundary. For `.llvm.offloading`, each is a run of offload binaries.
pub fn section_contents(bitcode: &[u8], section: &[u8]) -> Result<Vec<Vec<u8>>> {
    let mut contents = Vec::new();
    for module in stream::blocks(bitcode)?.into_iter().filter(|block| block.id == MODULE_BLOCK) {
        contents.extend(Search { section, ..Search::default() }.run(module)?);
    }
    Ok(contents)
}

#[derive(Default)]
struct Search<'a> {
    section: &'a [u8],
    /// For each section of the module, whether it is the one sought.
    is_sought: Vec<bool>,
    value_count: u64,
    initializers: BTreeSet<u64>,
}

impl Search<'_> {
    fn run(mut self, mut module: Block) -> Result<Vec<Vec<u8>>> {
        let mut inherited = Vec::new();
        while let Some(item) = module.next_item()? {
            match item {
                Item::Record(record) => self.note_global(&record),
                Item::Block(info) if info.id == INFO_BLOCK => {
                    inherited = abbreviations_for_constants(info)?;
                }
                Item::Block(mut constants) if constants.id == CONSTANTS_BLOCK => {
                    constants.abbreviations = inherited;
                    return self.collect(constants);
                }
                Item::Block(_) => {}
            }
        }
        Ok(Vec::new())
    }

    fn note_global(&mut self, record: &Record) {
        let operand = |index: usize| record.operands.get(index)?.checked_sub(1);
        if record.code == SECTION_NAME {
            self.is_sought.push(record.bytes() == self.section);
        }
        if record.code == VARIABLE
            && operand(SECTION)
                .is_some_and(|section| self.is_sought.get(section as usize) == Some(&true))
        {
            self.initializers.extend(operand(INITIALIZER));
        }
        self.value_count += u64::from(matches!(record.code, VARIABLE | FUNCTION | ALIAS | IFUNC));
    }

    fn collect(mut self, mut constants: Block) -> Result<Vec<Vec<u8>>> {
        let mut contents = Vec::new();
        while !self.initializers.is_empty()
            && let Some(record) = constants.next_record()?
        {
            if record.code == SET_TYPE {
                continue;
            }
            if self.initializers.remove(&self.value_count)
                && matches!(record.code, STRING | TERMINATED_STRING)
            {
                let mut bytes = record.bytes();
                bytes.extend((record.code == TERMINATED_STRING).then_some(0));
                contents.push(bytes);
            }
            self.value_count += 1;
        }
        Ok(contents)
    }
}

/// The info block is runs of definitions, each after a record that says which blocks inherit them.
fn abbreviations_for_constants(mut info: Block) -> Result<Vec<Abbreviation>> {
    const SET_BLOCK: u64 = 1;
    let mut inherited = Vec::new();
    let mut is_for_constants = false;
    loop {
        let record = info.next_record()?;
        inherited.extend(info.abbreviations.drain(..).filter(|_| is_for_constants));
        match record {
            None => return Ok(inherited),
            Some(record) if record.code == SET_BLOCK => {
                is_for_constants = record.operands == [CONSTANTS_BLOCK];
            }
            Some(_) => {}
        }
    }
}
