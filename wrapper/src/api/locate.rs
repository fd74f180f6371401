use super::{Diagnostic, Error, Input, ViewOptions, on_own_stack};
use crate::flags::view::Locate;
use crate::inspect::images::Reader;
use crate::inspect::locate::{Answer, Program};
use std::fmt;
use std::path::Path;

/// Turns places such as `0x1e04` or `saxpy+0x20` into sections, symbols and source lines, as
/// `gpuld where FLAGS INPUT PLACES` does.
///
/// A place with no answer does not fail the call: it has none in [`Locations::answers`], and an error
/// in [`Locations::diagnostics`]. Each call reads the input anew, so give it many places at once.
///
/// ```
/// # let cubin = include_bytes!("../../examples/saxpy/kernel.cubin");
/// let input = gpuld::Input::new("kernel.cubin", cubin);
/// let found = gpuld::locate(input, &["saxpy+0x20"], &gpuld::ViewOptions::new())?;
/// let section = found.answers(0)[0].place.section.as_ref().unwrap();
/// assert_eq!((&*section.name, section.offset), (".text.saxpy", 0x20));
/// # Ok::<(), gpuld::Error>(())
/// ```
pub fn locate(
    input: Input,
    places: &[impl AsRef<str>],
    options: &ViewOptions,
) -> Result<Locations, Error> {
    let run = || {
        let Locate { base, choice, threads } = options.parse()?;
        let reader = Reader::new(&options.files, threads.limit);
        let file = reader.search(Path::new(input.name), input.bytes)?;
        let program = Program::new(file, &choice, &reader)?;
        let mut found = Locations { places: Vec::new(), diagnostics: Vec::new() };
        for place in places.iter().map(AsRef::as_ref) {
            let answers = program.answer(place, &base).map_err(|errors| {
                let failure = Answer::failure(&errors);
                found.diagnostics.extend(errors.into_iter().map(Diagnostic));
                Box::new(failure)
            });
            found.places.push((place.into(), answers));
        }
        Ok(found)
    };
    on_own_stack(run).map_err(Error::new)
}

/// A place's answers, or the note that says why it has none.
type Answers = Result<Vec<Answer>, Box<Answer>>;

/// What [`locate`] has found. It displays as the command's text for places from standard input.
#[derive(Debug, Clone)]
pub struct Locations {
    places: Vec<(String, Answers)>,
    diagnostics: Vec<Diagnostic>,
}

impl Locations {
    /// The answers for the place with this index: one for each image that has it.
    pub fn answers(&self, place: usize) -> &[Answer] {
        self.places.get(place).and_then(|(_, answers)| answers.as_deref().ok()).unwrap_or_default()
    }

    /// An error for each place that has no answer.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    /// What the command writes under `--json`: one line with one object for each answer.
    pub fn to_json(&self) -> String {
        self.lines().map(|(place, answer)| answer.json(place)).collect()
    }

    fn lines(&self) -> impl Iterator<Item = (&str, &Answer)> {
        self.places.iter().flat_map(|(place, answers)| {
            let answers = answers.as_deref().unwrap_or_else(|note| std::slice::from_ref(note));
            answers.iter().map(move |answer| (place.as_str(), answer))
        })
    }
}

impl fmt::Display for Locations {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lines().try_for_each(|(place, answer)| f.write_str(&answer.text(place)))
    }
}
