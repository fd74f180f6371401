//! Wildcard patterns over names, which are bytes and not paths: `*`, `?`, `[a-z]`, `[!a]` and `\`.

use aho_corasick::AhoCorasick;
use std::cmp::Reverse;
use std::collections::BTreeMap;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Glob {
    /// The literal text before the first wildcard. Most patterns are this alone, or this and `*`.
    prefix: Vec<u8>,
    rest: Vec<Token>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Token {
    Anything,
    Byte(u8),
    /// One byte that is in the ranges, or with `negated`, one that is not.
    Class {
        ranges: Vec<(u8, u8)>,
        negated: bool,
    },
}

impl Glob {
    /// A `[` that is never closed stands for itself.
    pub fn new(mut pattern: &[u8]) -> Self {
        let mut glob = Self::literal(b"");
        while let [first, rest @ ..] = pattern {
            let (token, rest) = match (first, rest) {
                (b'*', _) => (Token::Anything, rest),
                (b'?', _) => (Token::Class { ranges: Vec::new(), negated: true }, rest),
                (b'\\', [escaped, rest @ ..]) => (Token::Byte(*escaped), rest),
                (b'[', _) => class(rest).unwrap_or((Token::Byte(b'['), rest)),
                _ => (Token::Byte(*first), rest),
            };
            match token {
                Token::Byte(byte) if glob.rest.is_empty() => glob.prefix.push(byte),
                token => glob.rest.push(token),
            }
            pattern = rest;
        }
        glob
    }

    pub fn literal(text: &[u8]) -> Self {
        Self { prefix: text.to_vec(), rest: Vec::new() }
    }

    /// What every match starts with.
    pub fn prefix(&self) -> &[u8] {
        &self.prefix
    }

    /// The stretches of literal text, which every match contains.
    fn keys(&self) -> Vec<Key> {
        let byte = |token: &Token| if let Token::Byte(byte) = token { Some(*byte) } else { None };
        let stretches = self.rest.split(|token| byte(token).is_none());
        let inner = stretches.filter(|tokens| !tokens.is_empty());
        let inner = inner.map(|tokens| Key::Inner(tokens.iter().filter_map(byte).collect()));
        let prefix = (!self.prefix.is_empty()).then(|| Key::Prefix(self.prefix.clone()));
        prefix.into_iter().chain(inner).collect()
    }

    pub fn is_literal(&self) -> bool {
        self.rest.is_empty()
    }

    pub fn matches_everything(&self) -> bool {
        self.prefix.is_empty() && self.rest == [Token::Anything]
    }

    #[inline]
    pub fn matches(&self, name: &[u8]) -> bool {
        name.strip_prefix(&*self.prefix).is_some_and(|name| match &*self.rest {
            [] => name.is_empty(),
            [Token::Anything] => true,
            tokens => matches_tokens(tokens, name),
        })
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    Prefix(Vec<u8>),
    Inner(Vec<u8>),
}

/// Narrows thousands of patterns down to the few that a name may match. Each pattern is filed
/// under the stretch of its literal text that the fewest others have.
#[derive(Debug, Default)]
pub struct GlobIndex {
    /// Sorted by their text.
    prefixes: Vec<Prefix>,
    /// Finds the inner stretches. Most sets of patterns have none.
    searcher: Option<AhoCorasick>,
    /// By the searcher's number for a stretch.
    inner_ids: Vec<Vec<usize>>,
}

#[derive(Debug)]
struct Prefix {
    text: Vec<u8>,
    ids: Vec<usize>,
    /// The longest other prefix that this one starts with.
    shorter: Option<usize>,
}

impl GlobIndex {
    /// Takes each pattern with an id of the caller's choice.
    pub fn new<'g>(patterns: impl IntoIterator<Item = (usize, &'g Glob)>) -> Self {
        let patterns = Vec::from_iter(patterns.into_iter().map(|(id, glob)| (id, glob.keys())));
        let mut users = foldhash::HashMap::<&Key, usize>::default();
        patterns
            .iter()
            .flat_map(|(_, keys)| keys)
            .for_each(|key| *users.entry(key).or_default() += 1);
        let (mut prefixes, mut inner) = (BTreeMap::new(), BTreeMap::new());
        for (id, keys) in &patterns {
            let rarest = keys.iter().min_by_key(|&key| match key {
                Key::Prefix(_) => (users[key], Reverse(usize::MAX)),
                Key::Inner(text) => (users[key], Reverse(text.len())),
            });
            let (table, text): (&mut BTreeMap<&[u8], Vec<usize>>, &[u8]) = match rarest {
                Some(Key::Inner(text)) => (&mut inner, text),
                Some(Key::Prefix(text)) => (&mut prefixes, text),
                None => (&mut prefixes, b""),
            };
            table.entry(text).or_default().push(*id);
        }
        let mut index = Self::default();
        if !inner.is_empty() {
            match AhoCorasick::new(inner.keys()) {
                Ok(searcher) => index.searcher = Some(searcher),
                // Gigabytes of patterns are too many for it, and are then tried on every name.
                Err(_) => prefixes.entry(b"").or_default().extend(inner.values().flatten()),
            }
            index.inner_ids = inner.into_values().collect();
        }
        for (text, ids) in prefixes {
            let shorter = index.longest_prefix(text, index.prefixes.len());
            index.prefixes.push(Prefix { text: text.into(), ids, shorter });
        }
        index
    }

    /// `end` is where `name` would be sorted in. Whatever `name` starts with, the prefix before
    /// that place starts with too.
    #[inline]
    fn longest_prefix(&self, name: &[u8], end: usize) -> Option<usize> {
        std::iter::successors(end.checked_sub(1), |&at| self.prefixes[at].shorter)
            .find(|&at| name.starts_with(&self.prefixes[at].text))
    }

    /// Calls `visit`, in no particular order and once for each pattern, with at least the ids of
    /// those that match.
    #[inline]
    pub fn candidates(&self, name: &[u8], mut visit: impl FnMut(usize)) {
        let end = self.prefixes.partition_point(|prefix| *prefix.text <= *name);
        let mut next = self.longest_prefix(name, end);
        while let Some(prefix) = next.map(|at| &self.prefixes[at]) {
            prefix.ids.iter().copied().for_each(&mut visit);
            next = prefix.shorter;
        }
        if let Some(searcher) = &self.searcher {
            let mut found =
                Vec::from_iter(searcher.find_overlapping_iter(name).map(|hit| hit.pattern()));
            found.sort_unstable();
            found.dedup();
            found.iter().flat_map(|&stretch| &self.inner_ids[stretch]).copied().for_each(visit);
        }
    }
}

/// Parses what follows a `[`. A `]` in first place is a member and not the end.
fn class(text: &[u8]) -> Option<(Token, &[u8])> {
    let negated = matches!(text.first(), Some(b'!' | b'^'));
    let text = &text[usize::from(negated)..];
    let end = 1 + text.get(1..)?.iter().position(|&byte| byte == b']')?;
    let (mut members, mut ranges) = (&text[..end], Vec::new());
    while let [low, b'-', high, rest @ ..] | [low @ high, rest @ ..] = members {
        ranges.push((*low, *high));
        members = rest;
    }
    Some((Token::Class { ranges, negated }, &text[end + 1..]))
}

/// On a mismatch only the last `*` need take one more byte, so this is never exponential.
fn matches_tokens(tokens: &[Token], name: &[u8]) -> bool {
    let (mut token, mut byte, mut retry) = (0, 0, None);
    while let Some(&next) = name.get(byte) {
        let accepted = match tokens.get(token) {
            Some(Token::Anything) => {
                token += 1;
                retry = Some((token, byte));
                continue;
            }
            Some(Token::Byte(expected)) => *expected == next,
            Some(Token::Class { ranges, negated }) => {
                ranges.iter().any(|&(low, high)| (low..=high).contains(&next)) != *negated
            }
            None => false,
        };
        (token, byte) = match &mut retry {
            _ if accepted => (token + 1, byte + 1),
            Some((after_star, taken)) => {
                *taken += 1;
                (*after_star, *taken)
            }
            None => return false,
        };
    }
    tokens[token..].iter().all(|token| *token == Token::Anything)
}

#[cfg(test)]
mod tests {
    use super::{Glob, GlobIndex};
    use proptest::{prelude::*, test_runner::RngSeed};

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn the_index_offers_every_pattern_that_matches(
            patterns in prop::collection::vec("[ab*?]{0,5}", 1..20),
            name in "[ab]{0,6}",
        ) {
            let globs: Vec<_> = patterns.iter().map(|pattern| Glob::new(pattern.as_bytes())).collect();
            let index = GlobIndex::new(globs.iter().enumerate());
            let mut offered = Vec::new();
            index.candidates(name.as_bytes(), |id| offered.push(id));
            for (id, glob) in globs.iter().enumerate() {
                let times = offered.iter().filter(|&&other| other == id).count();
                prop_assert!(times == 1 || (times == 0 && !glob.matches(name.as_bytes())));
            }
        }
    }

    #[test]
    fn the_index_tells_patterns_apart_by_any_part() {
        for form in ["f<N>*_tail", "*f<N>*", ".text.long_start*<N>*long_tail", "?text*<N>_tail"] {
            let pattern =
                |number: usize| Glob::new(form.replace('N', &number.to_string()).as_bytes());
            let globs = Vec::from_iter((0..100).map(pattern));
            let mut offered = Vec::new();
            let name = form.replace('N', "42").replace(['*', '?'], "x");
            GlobIndex::new(globs.iter().enumerate())
                .candidates(name.as_bytes(), |id| offered.push(id));
            assert_eq!(offered, [42], "{form}");
        }
    }

    #[test]
    fn matches_wildcards_classes_and_escapes() {
        let matches =
            |pattern: &str, name: &str| Glob::new(pattern.as_bytes()).matches(name.as_bytes());
        assert!(matches("*crt?.o", "/lib/crt0.o") && !matches("*crt?.o", "crt.o"));
        assert!(matches(".text.[a-c]*x", ".text.bxx") && !matches(".text.[!a-c]*", ".text.b"));
        assert!(matches(r"a\*", "a*") && !matches(r"a\*", "ab"));
        assert!(matches("[]]", "]") && matches("a[", "a["));
    }
}
