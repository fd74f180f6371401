//! Input section descriptions, such as `KEEP(*crt0.o(SORT(.init_array.*)))`.

use super::Parser;
use super::cursor::is_word_byte;
use crate::Result;
use crate::base::glob::Glob;
use crate::script::ast::{FilePattern, InputRule, SectionPattern, Sort};
use object::elf::{self, SectionFlags};

const SORTS: &[(&str, Sort)] = &[
    ("SORT", Sort::Name),
    ("SORT_BY_NAME", Sort::Name),
    ("SORT_BY_ALIGNMENT", Sort::Alignment),
    ("SORT_BY_INIT_PRIORITY", Sort::InitPriority),
    ("SORT_NONE", Sort::None),
    ("REVERSE", Sort::Reverse),
];

const FLAGS: &[(&str, u32)] = &[
    ("SHF_WRITE", elf::SHF_WRITE.0 as u32),
    ("SHF_ALLOC", elf::SHF_ALLOC.0 as u32),
    ("SHF_EXECINSTR", elf::SHF_EXECINSTR.0 as u32),
    ("SHF_MERGE", elf::SHF_MERGE.0 as u32),
    ("SHF_STRINGS", elf::SHF_STRINGS.0 as u32),
    ("SHF_INFO_LINK", elf::SHF_INFO_LINK.0 as u32),
    ("SHF_LINK_ORDER", elf::SHF_LINK_ORDER.0 as u32),
    ("SHF_OS_NONCONFORMING", elf::SHF_OS_NONCONFORMING.0 as u32),
    ("SHF_GROUP", elf::SHF_GROUP.0 as u32),
    ("SHF_TLS", elf::SHF_TLS.0 as u32),
    ("SHF_COMPRESSED", elf::SHF_COMPRESSED.0 as u32),
    ("SHF_EXCLUDE", elf::SHF_EXCLUDE.0 as u32),
];

impl Parser<'_> {
    pub(super) fn input_rule(&mut self) -> Result<InputRule> {
        if self.eat_keyword("KEEP") {
            return self
                .parenthesized(Self::unkept_input_rule)
                .map(|rule| InputRule { keep: true, ..rule });
        }
        self.unkept_input_rule()
    }

    fn unkept_input_rule(&mut self) -> Result<InputRule> {
        let (required_flags, forbidden_flags) = match self.eat_keyword("INPUT_SECTION_FLAGS") {
            true => self.parenthesized(Self::flags)?,
            false => Default::default(),
        };
        if self.eat_one_of(SORTS).is_some() {
            return self.fail("files cannot be sorted; sort the sections, as in *(SORT(.text.*))");
        }
        let file = self.file_pattern("input sections, an assignment or '}'")?;
        let mut patterns = Vec::new();
        if self.eat("(") {
            while !self.eat(")") {
                self.sorted_patterns(&mut Vec::new(), &mut patterns)?;
            }
        } else {
            patterns
                .push(SectionPattern { names: vec![Glob::new(b"*")], ..SectionPattern::default() });
        }
        Ok(InputRule { file, patterns, keep: false, required_flags, forbidden_flags })
    }

    /// `SHF_ALLOC & !SHF_WRITE`
    fn flags(&mut self) -> Result<(SectionFlags, SectionFlags)> {
        let (mut required, mut forbidden) = (SectionFlags(0), SectionFlags(0));
        loop {
            let set = if self.eat("!") { &mut forbidden } else { &mut required };
            set.0 |= u64::from(self.type_number(FLAGS, |bits| bits, "a section flag")?);
            if !self.eat("&") {
                return Ok((required, forbidden));
            }
        }
    }

    fn sorted_patterns(
        &mut self,
        sorts: &mut Vec<Sort>,
        patterns: &mut Vec<SectionPattern>,
    ) -> Result<()> {
        let Some(sort) = self.eat_one_of(SORTS) else {
            return self.section_pattern(sorts).map(|pattern| patterns.push(pattern));
        };
        if sorts.len() == 2 {
            return self.fail("sorts nest at most two deep");
        }
        sorts.push(sort);
        self.expect("(")?;
        while !self.eat(")") {
            self.sorted_patterns(sorts, patterns)?;
        }
        sorts.pop();
        Ok(())
    }

    /// Names up to the next sort or `EXCLUDE_FILE`, which applies to all of them.
    fn section_pattern(&mut self, sorts: &[Sort]) -> Result<SectionPattern> {
        let mut pattern = SectionPattern { sorts: sorts.to_vec(), ..SectionPattern::default() };
        if self.eat_keyword("EXCLUDE_FILE") {
            self.expect("(")?;
            while !self.eat(")") {
                pattern.excluded_files.push(self.file_pattern("a file pattern or ')'")?);
            }
        }
        let is_keyword = |word: &[u8]| {
            word == b"EXCLUDE_FILE" || SORTS.iter().any(|(sort, _)| sort.as_bytes() == word)
        };
        while let Some((word, _)) =
            self.attempt(|parser| parser.token(is_word_byte).filter(|(word, _)| !is_keyword(word)))
        {
            pattern.names.push(Glob::new(&word));
            self.eat(",");
        }
        if pattern.names.is_empty() {
            self.unexpected("a section pattern or ')'")
        } else {
            Ok(pattern)
        }
    }

    fn file_pattern(&mut self, what: &str) -> Result<FilePattern> {
        Ok(match &*self.word(what)? {
            [archive @ .., b':'] => FilePattern::Archive(Glob::new(archive)),
            [b':', file @ ..] => FilePattern::Plain(Glob::new(file)),
            any => FilePattern::Any(Glob::new(any)),
        })
    }
}
