//! Sets of kernels, by their index.

use std::rc::Rc;

/// Kernel indices, as the words of a bit set from the first to the last that is not zero. A set
/// that passes unchanged down a chain of calls is shared, not copied.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct KernelSet {
    first_word: usize,
    words: Option<Rc<Vec<u64>>>,
}

impl KernelSet {
    pub fn of(kernel: usize) -> Self {
        Self { first_word: kernel / 64, words: Some(Rc::new(vec![1 << (kernel % 64)])) }
    }

    pub fn add(&mut self, other: &Self) {
        match (&mut self.words, &other.words) {
            (None, _) => self.clone_from(other),
            (Some(own), Some(theirs)) if !Rc::ptr_eq(own, theirs) => {
                let own = Rc::make_mut(own);
                let missing = self.first_word.saturating_sub(other.first_word);
                own.splice(..0, std::iter::repeat_n(0, missing));
                self.first_word -= missing;
                let skipped = other.first_word - self.first_word;
                own.resize(own.len().max(skipped + theirs.len()), 0);
                own[skipped..]
                    .iter_mut()
                    .zip(theirs.iter())
                    .for_each(|(own, theirs)| *own |= theirs);
            }
            _ => {}
        }
    }

    fn words(&self) -> &[u64] {
        self.words.as_ref().map_or(&[], |words| words)
    }

    pub fn is_empty(&self) -> bool {
        self.words.is_none()
    }

    pub fn len(&self) -> u32 {
        self.words().iter().map(|word| word.count_ones()).sum()
    }

    pub fn contains(&self, kernel: usize) -> bool {
        let word = (kernel / 64).checked_sub(self.first_word).and_then(|at| self.words().get(at));
        word.is_some_and(|word| word >> (kernel % 64) & 1 == 1)
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> {
        self.words().iter().zip(self.first_word..).flat_map(|(&word, index)| {
            let rests = std::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)));
            rests
                .take_while(|&rest| rest != 0)
                .map(move |rest| index * 64 + rest.trailing_zeros() as usize)
        })
    }
}

/// Disjoint sets of kernels; each entry leads towards its set's leader.
pub struct Groups(Vec<usize>);

impl Groups {
    /// Each kernel alone.
    pub fn new(count: usize) -> Self {
        Self((0..count).collect())
    }

    pub fn leader(&mut self, mut kernel: usize) -> usize {
        while self.0[kernel] != kernel {
            self.0[kernel] = self.0[self.0[kernel]];
            kernel = self.0[kernel];
        }
        kernel
    }

    /// Returns the leader of both.
    pub fn join(&mut self, a: usize, b: usize) -> usize {
        let [a, b] = [a, b].map(|kernel| self.leader(kernel));
        self.0[b] = a;
        a
    }
}
