//! `MEMORY` and `PHDRS`.

use super::Parser;
use crate::Result;
use crate::script::ast::{Attribute, Expression, Name, Region, SegmentRule};
use crate::script::model::shown;
use object::elf::{self, ProgramType};

const SEGMENT_TYPES: &[(&str, ProgramType)] = &[
    ("PT_NULL", elf::PT_NULL),
    ("PT_LOAD", elf::PT_LOAD),
    ("PT_DYNAMIC", elf::PT_DYNAMIC),
    ("PT_INTERP", elf::PT_INTERP),
    ("PT_NOTE", elf::PT_NOTE),
    ("PT_SHLIB", elf::PT_SHLIB),
    ("PT_PHDR", elf::PT_PHDR),
    ("PT_TLS", elf::PT_TLS),
    ("PT_GNU_EH_FRAME", elf::PT_GNU_EH_FRAME),
    ("PT_GNU_STACK", elf::PT_GNU_STACK),
    ("PT_GNU_RELRO", elf::PT_GNU_RELRO),
    ("PT_GNU_PROPERTY", elf::PT_GNU_PROPERTY),
];

impl Parser<'_> {
    /// `name (attributes) : ORIGIN = origin, LENGTH = length`
    pub(super) fn region(&mut self) -> Result<()> {
        if self.eat_keyword("INCLUDE") {
            return self.include(Self::region);
        }
        let (name, span) = (self.new_region_name()?, self.last);
        let attributes = if self.sees("(") { self.attributes()? } else { Vec::new() };
        self.expect(":")?;
        let origin = self.region_bound(["ORIGIN", "org", "o"])?;
        self.expect(",")?;
        let length = self.region_bound(["LENGTH", "len", "l"])?;
        self.script.regions.push(Region { name, span, origin, length, attributes });
        Ok(())
    }

    pub(super) fn region_alias(&mut self) -> Result<()> {
        self.parenthesized(|parser| {
            let alias = parser.new_region_name()?;
            parser.expect(",")?;
            let name = parser.name("a memory region")?;
            let Some(region) = parser.script.region(&name) else {
                return parser.fail(format!("there is no memory region '{}'", shown(&name)));
            };
            parser.script.region_aliases.push((alias, region));
            Ok(())
        })
    }

    fn new_region_name(&mut self) -> Result<Name> {
        let name = self.name("a memory region")?;
        match self.script.region(&name) {
            Some(_) => self.fail(format!("memory region '{}' is already defined", shown(&name))),
            None => Ok(name),
        }
    }

    fn attributes(&mut self) -> Result<Vec<Attribute>> {
        let (mut attributes, mut excludes) = (Vec::new(), false);
        for letter in self.arguments()?.concat() {
            let (flag, set) = match letter.to_ascii_lowercase() {
                b'r' => (elf::SHF_WRITE, false),
                b'w' => (elf::SHF_WRITE, true),
                b'x' => (elf::SHF_EXECINSTR, true),
                b'a' => (elf::SHF_ALLOC, true),
                b'!' => {
                    excludes = !excludes;
                    continue;
                }
                _ => return self.fail("a region's attributes are r, w, x, a and !"),
            };
            attributes.push(Attribute { flag, set, excludes });
        }
        Ok(attributes)
    }

    fn region_bound(&mut self, spellings: [&str; 3]) -> Result<Expression> {
        if !spellings.iter().any(|spelling| self.eat_keyword(spelling)) {
            return self.unexpected(spellings[0]);
        }
        self.expect("=")?;
        self.expression()
    }

    /// `name type FILEHDR PHDRS AT(address) FLAGS(flags);`
    pub(super) fn segment(&mut self) -> Result<()> {
        let mut rule = SegmentRule {
            name: self.name("a program header")?,
            kind: self.type_number(
                SEGMENT_TYPES,
                ProgramType,
                "a program header type, such as PT_LOAD",
            )?,
            has_file_header: false,
            has_program_headers: false,
            load_address: None,
            flags: None,
        };
        while !self.eat(";") {
            if self.eat_keyword("FILEHDR") {
                rule.has_file_header = true;
            } else if self.eat_keyword("PHDRS") {
                rule.has_program_headers = true;
            } else if let Some(address) = self.attribute("AT")? {
                rule.load_address = Some(address);
            } else if let Some(flags) = self.attribute("FLAGS")? {
                rule.flags = Some(flags);
            } else {
                return self.unexpected("FILEHDR, PHDRS, AT, FLAGS or ';'");
            }
        }
        self.script.segments.push(rule);
        Ok(())
    }
}
