//! Labels for sections and symbols that do not depend on their order in the file.
//!
//! Names alone will not do, since each input of a link may bring its own local copy of a helper.
//! So facts are first written with placeholders. Namesakes are then ranked by a hash of the facts
//! that mention them, which identifies a copy by its contents and its users, and are called
//! `name#1`, `name#2` and so on.

use super::{Rank, Subject};
use foldhash::HashMap;
use gpuld_formats::elf::{Elf, Place, Section, Symbol, SymbolTable};
use gpuld_formats::{Error, Result, cuda};
use gpuld_linker::base::text::Escaped;
use object::elf;
use std::fmt;
use twox_hash::XxHash3_64;

/// Encloses a node's number in a fact. Text from the file never holds it, being escaped.
const MARK: char = '\0';
/// How many steps away a fact may be and still tell two namesakes apart.
const MAX_ROUNDS: usize = 32;

/// One of each type. Many tables over the same bytes would multiply the work.
const MAX_TABLES: usize = 3;

/// A section or a symbol. It prints as a placeholder, which [`Names::spell`] fills in.
#[derive(Clone, Copy)]
pub struct Node(usize);

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{MARK}{}{MARK}", self.0)
    }
}

/// A symbol table whose entries can be mentioned in facts.
#[derive(Clone, Copy, Default)]
pub struct Symbols<'a> {
    pub table: SymbolTable<'a>,
    first_node: usize,
}

impl Symbols<'_> {
    /// The symbol at an index that was read from the file; `-` for 0.
    pub fn mention(&self, index: u32) -> Result<String> {
        Ok(if index == 0 { "-".into() } else { self.node(self.table.try_get(index)?).to_string() })
    }

    pub fn node(&self, symbol: Symbol) -> Node {
        Node(self.first_node + symbol.index() as usize)
    }
}

pub struct Names<'a> {
    file: Elf<'a>,
    /// By the index of their section.
    tables: HashMap<u32, Symbols<'a>>,
    /// Each node's table (0 for a section) and name: the sections, then each table's symbols.
    nodes: Vec<(u32, &'a [u8])>,
}

impl<'a> Names<'a> {
    pub fn new(file: &Elf<'a>) -> Result<Self> {
        let mut nodes: Vec<_> = file.sections().map(|section| (0, section.name())).collect();
        let mut tables = HashMap::default();
        for section in file.sections().filter(is_symbol_table) {
            let table = SymbolTable::parse(file, section)?;
            if tables.len() == MAX_TABLES {
                return Err(Error::malformed("ELF file", "it has too many symbol tables"));
            }
            tables.insert(section.index(), Symbols { table, first_node: nodes.len() });
            let name = |symbol: Symbol<'a>| match (symbol.name(), symbol.place()) {
                (b"", Place::Section(index)) => file.section(index).name(),
                (name, _) => name,
            };
            nodes.extend(table.iter().map(|symbol| (section.index(), name(symbol))));
        }
        Ok(Self { file: *file, tables, nodes })
    }

    /// The section at an index that was read from the file.
    pub fn section(&self, index: u32) -> Result<Node> {
        self.file.try_section(index).map(|_| Node(index as usize))
    }

    /// The symbols in the section with this index; none if it is not a symbol table.
    pub fn symbols(&self, index: u32) -> Symbols<'a> {
        self.tables.get(&index).copied().unwrap_or_default()
    }

    /// The order of the sections that count, and of their symbols.
    pub fn order(&self, counts: impl Fn(&Section) -> bool) -> Vec<Subject<'a>> {
        let list = |title: String, nodes: &mut dyn Iterator<Item = Node>| {
            let mut subject = Subject::new(Rank::Order, title, "");
            nodes.zip(1..).for_each(|(node, at)| subject.add_at(at, format!("{at} {node}")));
            subject
        };
        let sections = || self.file.sections().skip(1).filter(&counts);
        let node = |section: Section| Node(section.index() as usize);
        let tables = sections().filter(is_symbol_table).map(|section| {
            let symbols = self.symbols(section.index());
            let mut nodes = symbols.table.iter().skip(1).map(|symbol| symbols.node(symbol));
            list(format!("order of {}", node(section)), &mut nodes)
        });
        tables.chain([list("order of sections".into(), &mut sections().map(node))]).collect()
    }

    /// Replaces every placeholder with a label.
    pub fn spell(&self, subjects: &mut [Subject]) {
        let labels = self.labels(subjects);
        for subject in subjects {
            let lines = subject.lines.iter_mut().map(|(_, line)| line);
            for text in lines.chain([&mut subject.title, &mut subject.summary]) {
                let spelt = pieces(text)
                    .map(|(words, node)| [words, node.map_or("", |node| &labels[node])]);
                *text = spelt.flatten().collect();
            }
        }
    }

    fn labels(&self, subjects: &[Subject]) -> Vec<String> {
        let label = |&(_, name): &(u32, &[u8])| match name {
            b"" => "\"\"".to_owned(),
            _ => Escaped::label(name).to_string(),
        };
        let mut labels: Vec<_> = self.nodes.iter().map(label).collect();
        // The null section and the null symbols are nobody's namesakes.
        let is_null =
            |node| node == 0 || self.tables.values().any(|table| table.first_node == node);
        let mut nodes: Vec<_> = (0..labels.len()).filter(|&node| !is_null(node)).collect();
        nodes.sort_by_key(|&node| self.nodes[node]);
        let sets = nodes.chunk_by_mut(|&a, &b| self.nodes[a] == self.nodes[b]);
        let mut sets: Vec<_> = sets.filter(|set| set.len() > 1).collect();
        if sets.is_empty() {
            return labels;
        }
        let mut graph = Graph::new(&labels, &sets, subjects);
        graph.refine();
        let clusters = graph.clusters();
        for set in &mut sets {
            set.sort_by_key(|&node| (graph.colours[node], clusters[node]));
            set.iter().zip(1..).for_each(|(&node, rank)| labels[node] += &format!("#{rank}"));
        }
        labels
    }
}

fn is_symbol_table(section: &Section) -> bool {
    matches!(section.kind(), elf::SHT_SYMTAB | elf::SHT_DYNSYM | cuda::SHT_MERCURY_SYMTAB)
}

/// Each stretch of plain text with the node that follows it.
fn pieces(text: &str) -> impl Iterator<Item = (&str, Option<usize>)> {
    let mut parts = text.split(MARK);
    std::iter::from_fn(move || {
        Some((parts.next()?, parts.next().and_then(|digits| digits.parse().ok())))
    })
}

fn mix(a: u64, b: u64) -> u64 {
    XxHash3_64::oneshot_with_seed(a, &b.to_le_bytes())
}

/// The namesakes and the facts that mention them.
struct Graph {
    /// A hash of all that is known of each node so far.
    colours: Vec<u64>,
    namesakes: Vec<usize>,
    /// The hash of each fact's own text, and the namesakes in it.
    facts: Vec<(u64, Vec<usize>)>,
}

impl Graph {
    fn new(labels: &[String], sets: &[&mut [usize]], subjects: &[Subject]) -> Self {
        let colours: Vec<_> =
            labels.iter().map(|label| XxHash3_64::oneshot(label.as_bytes())).collect();
        let namesakes: Vec<_> = sets.iter().flat_map(|set| set.iter().copied()).collect();
        let mut is_namesake = vec![false; labels.len()];
        namesakes.iter().for_each(|&node| is_namesake[node] = true);
        let mut facts = Vec::new();
        for subject in subjects.iter().filter(|subject| subject.rank != Rank::Order) {
            let lines = subject.lines.iter().map(|(_, line)| (0, line));
            let summary = (XxHash3_64::oneshot(&subject.contents), &subject.summary);
            for (mut hash, line) in lines.chain([summary]) {
                let mut mentioned = Vec::new();
                for (words, node) in pieces(&subject.title).chain(pieces(line)) {
                    hash = XxHash3_64::oneshot_with_seed(hash, words.as_bytes());
                    hash = mix(hash, node.map_or(0, |node| colours[node]));
                    mentioned.extend(node.filter(|&node| is_namesake[node]));
                }
                facts.extend((!mentioned.is_empty()).then_some((hash, mentioned)));
            }
        }
        Self { colours, namesakes, facts }
    }

    fn populations(&self) -> HashMap<u64, usize> {
        let mut counts = HashMap::default();
        self.namesakes.iter().for_each(|&node| *counts.entry(self.colours[node]).or_default() += 1);
        counts
    }

    /// Folds its facts into each colour until that tells no more namesakes apart.
    fn refine(&mut self) {
        for _ in 0..MAX_ROUNDS {
            let before = self.populations();
            let mut next = self.colours.clone();
            for (text, nodes) in &self.facts {
                let fact = nodes.iter().fold(*text, |hash, &node| mix(hash, self.colours[node]));
                for (role, &node) in (0..).zip(nodes) {
                    // A sum, because the order of the facts must not matter.
                    next[node] = next[node].wrapping_add(mix(fact, role));
                }
            }
            self.colours = next;
            if self.populations().len() == before.len() {
                return;
            }
        }
    }

    /// Copies that nothing tells apart may be ranked in any order, as long as all the parts of one
    /// copy get the same rank. This gives the parts of each such copy a number in common.
    fn clusters(&self) -> Vec<usize> {
        let populations = self.populations();
        let mut leaders: Vec<_> = (0..self.colours.len()).collect();
        let find = |leaders: &mut [usize], mut node: usize| {
            while leaders[node] != node {
                leaders[node] = leaders[leaders[node]];
                node = leaders[node];
            }
            node
        };
        for (_, nodes) in &self.facts {
            let mut tied = nodes.iter().filter(|&&node| populations[&self.colours[node]] > 1);
            let Some(&first) = tied.next() else { continue };
            for &node in tied {
                let (a, b) = (find(&mut leaders, first), find(&mut leaders, node));
                leaders[a] = b;
            }
        }
        (0..leaders.len()).map(|node| find(&mut leaders, node)).collect()
    }
}
