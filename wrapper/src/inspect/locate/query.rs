//! What the user asks about.

use crate::flags::view::number;

#[derive(Debug, PartialEq, Eq)]
pub enum Query<'a> {
    Address(u64),
    /// An offset from a symbol or a section.
    Name(&'a str, u64),
}

impl<'a> Query<'a> {
    pub fn parse(text: &'a str) -> Self {
        // A name may hold a plus too, as in `operator+(int)`.
        let split = text.rsplit_once('+').and_then(|(name, offset)| Some((name, number(offset)?)));
        match (number(text), split) {
            (Some(address), _) => Self::Address(address),
            (_, Some((name, offset))) => Self::Name(name.trim_end(), offset),
            _ => Self::Name(text, 0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Query::{self, Address, Name};

    #[test]
    fn tells_addresses_from_names() {
        assert_eq!(Query::parse("0x1f"), Address(31));
        assert_eq!(Query::parse("31"), Address(31));
        assert_eq!(Query::parse("add"), Name("add", 0));
        assert_eq!(Query::parse("operator+(int)"), Name("operator+(int)", 0));
        assert_eq!(Query::parse("operator+(int) + 0x20"), Name("operator+(int)", 32));
    }
}
