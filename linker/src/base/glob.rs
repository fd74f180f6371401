//! Wildcard patterns over names, which are bytes and not paths: `*`, `?`, `[a-z]`, `[!a]` and `\`.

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

    /// What every match ends with, last byte first, not counting the prefix.
    fn reversed_suffix(&self) -> impl Iterator<Item = u8> + Clone {
        self.rest.iter().rev().map_while(|token| match token {
            Token::Byte(byte) => Some(*byte),
            _ => None,
        })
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

/// Narrows thousands of patterns down to the few that a name may match, by their literal ends.
#[derive(Default)]
pub struct GlobIndex {
    prefixes: Trie,
    suffixes: Trie,
}

impl GlobIndex {
    pub fn insert(&mut self, glob: &Glob, id: usize) {
        if glob.reversed_suffix().count() > glob.prefix.len() {
            self.suffixes.insert(glob.reversed_suffix(), id);
        } else {
            self.prefixes.insert(glob.prefix.iter().copied(), id);
        }
    }

    /// Calls `visit`, in no particular order, with at least the ids of the patterns that match.
    #[inline]
    pub fn candidates(&self, name: &[u8], mut visit: impl FnMut(usize)) {
        self.prefixes.walk(name.iter().copied(), &mut visit);
        self.suffixes.walk(name.iter().rev().copied(), &mut visit);
    }
}

#[derive(Default)]
struct Trie {
    nodes: Vec<TrieNode>,
}

#[derive(Default)]
struct TrieNode {
    children: Vec<(u8, usize)>,
    ids: Vec<usize>,
}

impl Trie {
    #[inline]
    fn child(&self, node: usize, byte: u8) -> Option<usize> {
        self.nodes[node].children.iter().find(|(label, _)| *label == byte).map(|&(_, child)| child)
    }

    fn insert(&mut self, key: impl Iterator<Item = u8>, id: usize) {
        self.nodes.resize_with(self.nodes.len().max(1), TrieNode::default);
        let mut node = 0;
        for byte in key {
            node = self.child(node, byte).unwrap_or_else(|| {
                let child = self.nodes.len();
                self.nodes[node].children.push((byte, child));
                self.nodes.push(TrieNode::default());
                child
            });
        }
        self.nodes[node].ids.push(id);
    }

    #[inline]
    fn walk(&self, mut key: impl Iterator<Item = u8>, visit: &mut impl FnMut(usize)) {
        let mut next = (!self.nodes.is_empty()).then_some(0);
        while let Some(node) = next {
            self.nodes[node].ids.iter().for_each(|&id| visit(id));
            next = key.next().and_then(|byte| self.child(node, byte));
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
            patterns in prop::collection::vec("[ab*?]{0,4}", 1..20),
            name in "[ab]{0,4}",
        ) {
            let globs: Vec<_> = patterns.iter().map(|pattern| Glob::new(pattern.as_bytes())).collect();
            let mut index = GlobIndex::default();
            globs.iter().enumerate().for_each(|(id, glob)| index.insert(glob, id));
            let mut offered = Vec::new();
            index.candidates(name.as_bytes(), |id| offered.push(id));
            for (id, glob) in globs.iter().enumerate() {
                prop_assert!(!glob.matches(name.as_bytes()) || offered.contains(&id));
            }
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
