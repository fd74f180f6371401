//! `SECTIONS`: output sections and overlays.

use super::Parser;
use crate::Result;
use crate::script::ast::{
    Command, Content, Expression, Insertion, Name, NoCrossReferences, Operator, Reference,
    SectionProperty, SectionRule, Statement, Term,
};
use object::elf::{self, SectionType};

const TYPE_KEYWORDS: &[(&str, TypeKeyword)] = &[
    ("NOLOAD", TypeKeyword::NoLoad),
    ("TYPE", TypeKeyword::Explicit),
    ("INFO", TypeKeyword::Unallocated),
    ("COPY", TypeKeyword::Unallocated),
    ("OVERLAY", TypeKeyword::Unallocated),
];

const SECTION_TYPES: &[(&str, SectionType)] = &[
    ("SHT_PROGBITS", elf::SHT_PROGBITS),
    ("SHT_NOTE", elf::SHT_NOTE),
    ("SHT_NOBITS", elf::SHT_NOBITS),
    ("SHT_INIT_ARRAY", elf::SHT_INIT_ARRAY),
    ("SHT_FINI_ARRAY", elf::SHT_FINI_ARRAY),
    ("SHT_PREINIT_ARRAY", elf::SHT_PREINIT_ARRAY),
];

#[derive(Clone, Copy)]
enum TypeKeyword {
    NoLoad,
    Explicit,
    Unallocated,
}

impl Parser<'_> {
    pub(super) fn sections(&mut self) -> Result<()> {
        let first = self.script.commands.len();
        self.braces(Self::sections_item)?;
        if !self.eat_keyword("INSERT") {
            self.script.replaces_layout = true;
            return Ok(());
        }
        let Some(after) = self.eat_one_of(&[("AFTER", true), ("BEFORE", false)]) else {
            return self.unexpected("AFTER or BEFORE");
        };
        let anchor = self.reference("an output section")?;
        let sections = self.script.commands[first..].iter().filter_map(|command| match command {
            Command::Section(rule) => Some(rule.name.clone()),
            _ => None,
        });
        self.script.insertions.push(Insertion { sections: sections.collect(), anchor, after });
        Ok(())
    }

    fn sections_item(&mut self) -> Result<()> {
        if self.eat(";") || self.command_statement()? {
            Ok(())
        } else if self.eat_keyword("INCLUDE") {
            self.include(Self::sections_item)
        } else if self.eat_keyword("OVERLAY") {
            self.overlay()
        } else if self.eat_keyword("CLASS") {
            let Reference { name, span } =
                self.parenthesized(|parser| parser.reference("a class"))?;
            let mut rule = SectionRule { name, span, is_class: true, ..SectionRule::default() };
            self.braces(|parser| {
                parser.input_rule().map(|input| rule.contents.push(Content::Inputs(input)))
            })?;
            self.script.commands.push(Command::Section(Box::new(rule)));
            Ok(())
        } else if self.eat_keyword("ENTRY") {
            self.argument().map(|name| self.script.entry = Some(name))
        } else {
            let name = self.section_name()?;
            self.section(name)
                .map(|rule| self.script.commands.push(Command::Section(Box::new(rule))))
        }
    }

    pub(super) fn section_name(&mut self) -> Result<Reference> {
        self.reference("an output section or an assignment")
    }

    pub(super) fn section(&mut self, Reference { name, span }: Reference) -> Result<SectionRule> {
        let mut rule = SectionRule { name, span, ..SectionRule::default() };
        if !self.sees(":") && !self.sees_section_type() {
            if self.sees("{") {
                return self.unexpected("':'");
            }
            rule.address = Some(self.expression()?);
        }
        if self.sees("(") {
            self.parenthesized(|parser| parser.section_type(&mut rule))?;
        }
        self.expect(":")?;
        rule.load_address = self.attribute("AT")?;
        rule.align = self.attribute("ALIGN")?;
        rule.input_align = self.attribute("SUBALIGN")?;
        rule.only_if_writable = self.eat_one_of(&[("ONLY_IF_RO", false), ("ONLY_IF_RW", true)]);
        self.braces(|parser| parser.content(&mut rule))?;
        self.regions(&mut rule)?;
        self.segments_and_fill(&mut rule)?;
        Ok(rule)
    }

    pub(super) fn sees_section_type(&mut self) -> bool {
        let mut found = false;
        self.attempt(|parser| {
            found = parser.eat("(") && parser.eat_one_of(TYPE_KEYWORDS).is_some();
            None::<()>
        });
        found
    }

    fn section_type(&mut self, rule: &mut SectionRule) -> Result<()> {
        match self.eat_one_of(TYPE_KEYWORDS) {
            Some(TypeKeyword::NoLoad) => rule.kind = Some(elf::SHT_NOBITS),
            Some(TypeKeyword::Unallocated) => rule.unallocated = true,
            Some(TypeKeyword::Explicit) => {
                self.expect("=")?;
                rule.kind = Some(self.type_number(SECTION_TYPES, SectionType, "a section type")?);
            }
            None => return self.unexpected("NOLOAD, INFO, COPY, OVERLAY or TYPE"),
        }
        Ok(())
    }

    /// One of the names in `table`, or a number.
    pub(super) fn type_number<T: Copy>(
        &mut self,
        table: &[(&str, T)],
        wrap: fn(u32) -> T,
        what: &str,
    ) -> Result<T> {
        if let Some(named) = self.eat_one_of(table) {
            return Ok(named);
        }
        match self.lone_operand()?.term {
            Term::Number(number) if number <= u32::MAX.into() => Ok(wrap(number as u32)),
            _ => self.fail(format!("expected {what}")),
        }
    }

    /// `KEYWORD(expression)`, if it comes next.
    pub(super) fn attribute(&mut self, keyword: &str) -> Result<Option<Expression>> {
        self.eat_keyword(keyword).then(|| self.parenthesized(Self::expression)).transpose()
    }

    fn content(&mut self, rule: &mut SectionRule) -> Result<()> {
        const DATA: &[(&str, u64)] =
            &[("BYTE", 1), ("SHORT", 2), ("LONG", 4), ("QUAD", 8), ("SQUAD", 8)];
        if self.eat(";") || self.eats_constructors() {
        } else if let Some(statement) = self.statement()? {
            rule.contents.push(Content::Statement(statement));
        } else if let Some(size) = self.eat_one_of(DATA) {
            rule.contents
                .push(Content::Data { size, value: self.parenthesized(Self::expression)? });
        } else if let Some(fill) = self.attribute("FILL")? {
            rule.fill = Some(fill);
        } else if self.eat_keyword("CLASS") {
            let class = self.parenthesized(|parser| parser.reference("a class"))?;
            if !self.script.sections().any(|rule| rule.is_class && rule.name == class.name) {
                return Err(self
                    .script
                    .error(class.span, "no section class of this name comes before")
                    .into());
            }
            rule.contents.push(Content::Class(class.name));
        } else if self.eat_keyword("INCLUDE") {
            self.include(|parser| parser.content(rule))?;
        } else {
            rule.contents.push(Content::Inputs(self.input_rule()?));
        }
        Ok(())
    }

    /// `CONSTRUCTORS` means nothing in ELF, but old scripts have it.
    fn eats_constructors(&mut self) -> bool {
        let sorted = |parser: &mut Self| {
            parser.eat_keyword("SORT")
                && parser.eat("(")
                && parser.eat_keyword("CONSTRUCTORS")
                && parser.eat(")")
        };
        self.eat_keyword("CONSTRUCTORS")
            || self.attempt(|parser| sorted(parser).then_some(())).is_some()
    }

    fn regions(&mut self, rule: &mut SectionRule) -> Result<()> {
        if self.eat(">") {
            rule.region = Some(self.reference("a memory region")?);
        }
        if self.eat_keyword("AT") {
            self.expect(">")?;
            rule.load_region = Some(self.reference("a memory region")?);
            if rule.load_address.is_some() {
                return self.fail("a section cannot have both a load address and a load region");
            }
        }
        Ok(())
    }

    fn segments_and_fill(&mut self, rule: &mut SectionRule) -> Result<()> {
        while self.eat(":") {
            rule.segments.push(self.reference("a program header")?);
        }
        if self.eat("=") {
            rule.fill = Some(self.lone_operand()?);
        }
        self.eat(",");
        Ok(())
    }

    /// An overlay is shorthand for sections that share an address and are loaded one after
    /// another, followed by a move past the largest. It is parsed into just that.
    fn overlay(&mut self) -> Result<()> {
        let span = self.last;
        let here = |term| Expression { term, span };
        let property = |property, name: &Name| here(Term::Section(property, name.clone()));
        let past = |start, name: &Name| {
            here(Term::Apply(Operator::Add, vec![start, property(SectionProperty::Size, name)]))
        };

        let address = if self.sees(":") { None } else { Some(self.expression()?) };
        self.expect(":")?;
        let mut shared = SectionRule { address, ..SectionRule::default() };
        let forbids_references = self.eat_keyword("NOCROSSREFS");
        shared.load_address = self.attribute("AT")?;
        let mut rules: Vec<SectionRule> = Vec::new();
        self.braces(|parser| {
            let Reference { name, span } = parser.section_name()?;
            let mut rule = SectionRule { name, span, in_overlay: true, ..SectionRule::default() };
            (rule.address, rule.load_address) = match rules.last() {
                None => (shared.address.clone(), shared.load_address.clone()),
                Some(previous) => (
                    Some(property(SectionProperty::Address, &rules[0].name)),
                    Some(past(
                        property(SectionProperty::LoadAddress, &previous.name),
                        &previous.name,
                    )),
                ),
            };
            parser.braces(|parser| parser.content(&mut rule))?;
            parser.segments_and_fill(&mut rule).map(|()| rules.push(rule))
        })?;
        self.regions(&mut shared)?;
        self.segments_and_fill(&mut shared)?;

        let names: Vec<Name> = rules.iter().map(|rule| rule.name.clone()).collect();
        for mut rule in rules {
            rule.region.clone_from(&shared.region);
            rule.load_region.clone_from(&shared.load_region);
            rule.fill = rule.fill.or_else(|| shared.fill.clone());
            rule.segments.extend_from_slice(&shared.segments);
            self.script.commands.push(Command::Section(Box::new(rule)));
        }
        // Asking for each one's own address would keep it in the output even if it is empty.
        let ends =
            names.iter().map(|name| past(property(SectionProperty::Address, &names[0]), name));
        let past_all = Term::Apply(Operator::Max, ends.chain([here(Term::Dot)]).collect());
        self.script.commands.push(Command::Statement(Statement::Move(here(past_all))));
        if forbids_references {
            self.script
                .no_cross_references
                .push(NoCrossReferences { sections: names, only_to_first: false });
        }
        Ok(())
    }
}
