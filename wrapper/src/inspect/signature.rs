//! The parts of a demangled name.

/// `ns::f<int>` of `void ns::f<int>(int*) const`.
pub fn without_parameters(signature: &str) -> &str {
    let Some(close) = signature.rfind(')').filter(|_| !signature.ends_with(".kd")) else {
        return signature;
    };
    let (mut depth, mut end) = (0, None);
    for (at, character) in signature[..=close].char_indices().rev() {
        match (character, end) {
            (')' | '>', _) => depth += 1,
            ('(', None) if depth == 1 => (depth, end) = (0, Some(at)),
            ('(' | '<', _) => depth -= 1,
            (' ', Some(end)) if depth == 0 => return &signature[at + 1..end],
            _ => {}
        }
    }
    // What follows a scope, as in `f()::counter`, is a variable and has no parameters.
    end.filter(|_| !signature[close..].contains("::")).map_or(signature, |end| &signature[..end])
}

/// `ns::box::f` of `void ns::box<int>::f<2>(int*)`: what the instances of a template have in common.
pub fn template(signature: &str) -> String {
    const ANONYMOUS: &str = "(anonymous namespace)";
    let (mut name, mut depth) = (String::new(), 0usize);
    let mut rest = signature;
    while let Some(letter) = rest.chars().next() {
        let word = [ANONYMOUS].into_iter().chain(OPERATORS).find(|word| rest.starts_with(word));
        let (word, after) = rest.split_at(word.map_or(letter.len_utf8(), str::len));
        match word {
            "<" | "(" | "[" => depth += 1,
            ">" | ")" | "]" => depth = depth.saturating_sub(1),
            _ if depth > 0 => {}
            // A space ends the return type, or starts what follows the parameters.
            " " if name.ends_with("operator") => name += word,
            " " if ["const", "volatile", "&", "["].iter().any(|end| after.starts_with(end))
                && signature[..signature.len() - rest.len()].ends_with(')') =>
            {
                break;
            }
            " " => name.clear(),
            _ => name += word,
        }
        rest = after;
    }
    if name.is_empty() || depth > 0 { signature.into() } else { name }
}

/// Those whose brackets do not open or close anything, the longer spellings first.
const OPERATORS: [&str; 12] = [
    "operator()",
    "operator[]",
    "operator<=>",
    "operator<<=",
    "operator>>=",
    "operator<<",
    "operator>>",
    "operator<=",
    "operator>=",
    "operator->",
    "operator<",
    "operator>",
];

#[cfg(test)]
mod tests {
    use super::{template, without_parameters};

    #[test]
    fn shortens_functions_only() {
        assert_eq!(without_parameters("void ns::f<int, 2>(int (*)(char)) const"), "ns::f<int, 2>");
        assert_eq!(without_parameters("run(int*)"), "run");
        assert_eq!(without_parameters("run(int*)::slot"), "run(int*)::slot");
        assert_eq!(without_parameters("run(int*).kd"), "run(int*).kd");
    }

    #[test]
    fn instances_share_a_template() {
        for (signature, expected) in [
            ("void ns::box<int>::f<(char)2, g<3> >(int (*)(char)) const", "ns::box::f"),
            ("unsigned int (anonymous namespace)::f<int>(int)", "(anonymous namespace)::f"),
            ("a::operator<<(int)", "a::operator<<"),
            ("run(int)::{lambda(int)#1}::operator()(int) const", "run::{lambda#1}::operator()"),
            ("plain_name", "plain_name"),
            ("<<<", "<<<"),
        ] {
            assert_eq!(template(signature), expected);
        }
    }
}
