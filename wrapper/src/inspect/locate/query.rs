//! What the user asks about.

use std::str::FromStr;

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

/// Hexadecimal after `0x` or when padded with zeros, as nm and readelf print it. Otherwise decimal.
pub fn number(text: &str) -> Option<u64> {
    let text = text.trim();
    let padded = Some(text).filter(|text| text.starts_with('0'));
    match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")).or(padded) {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

/// Where a file was loaded, or where one of its symbols or sections was.
#[derive(Clone)]
pub struct Base {
    pub name: Option<String>,
    pub address: u64,
}

impl FromStr for Base {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, address) =
            text.rsplit_once('=').map_or((None, text), |(name, rest)| (Some(name), rest));
        let address =
            number(address).ok_or("an address is decimal, or hexadecimal after 0x or 0")?;
        Ok(Self { name: name.map(str::to_owned), address })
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
