//! The tree of [`Node`]s, in a form that is walked almost without branches.
//!
//! Which kind of instruction comes next cannot be predicted, and a wrong guess costs as much as the
//! rest of the decoding.

use super::encoding::{Field, Node};
use super::tables::NODES;

const INDEX_BITS: u32 = 12;
const COUNT: usize = NODES.len();

/// For wave64 and for wave32, by the index of a node.
pub static STEPS: [[Step; COUNT]; 2] = [steps(false), steps(true)];

/// A node's index and, if the walk ends there, the length of its instructions.
#[derive(Clone, Copy)]
pub struct Link(u16);

impl Link {
    const fn to(index: u16, wave32: bool) -> Self {
        let length = match &NODES[index as usize] {
            Node::Unknown => 1,
            Node::Leaf(form) => form.length as u16,
            Node::Test { .. } => 0,
            &Node::ByWave(narrow, wide) => {
                return Self::to(if wave32 { narrow } else { wide }, wave32);
            }
        };
        Self(length << INDEX_BITS | index)
    }

    #[inline]
    pub fn index(self) -> usize {
        usize::from(self.0) % (1 << INDEX_BITS)
    }

    /// In words, without a literal; 0 if there are more steps to take.
    #[inline]
    pub fn length(self) -> usize {
        usize::from(self.0) >> INDEX_BITS
    }
}

/// A node that tests nothing leads to its own end either way.
#[derive(Clone, Copy)]
pub struct Step {
    field: Field,
    low: u16,
    span: u16,
    inside: Link,
    outside: Link,
}

impl Step {
    #[inline]
    pub fn take(&self, head: u64) -> Link {
        let is_inside = (self.field.in_head(head) as u16).wrapping_sub(self.low) <= self.span;
        std::hint::select_unpredictable(is_inside, self.inside, self.outside)
    }
}

const fn steps(wave32: bool) -> [Step; COUNT] {
    const { assert!(COUNT <= 1 << INDEX_BITS) };
    let plain =
        Step { field: Field::new(0, 0), low: 0, span: 0, inside: Link(0), outside: Link(0) };
    let (mut steps, mut index) = ([plain; COUNT], 0);
    while index < COUNT {
        steps[index] = match NODES[index] {
            Node::Test { field, low, high, inside, outside } => Step {
                field,
                low,
                span: high - low,
                inside: Link::to(inside, wave32),
                outside: Link::to(outside, wave32),
            },
            _ => Step { inside: Link::to(index as u16, wave32), ..plain },
        };
        index += 1;
    }
    steps
}
