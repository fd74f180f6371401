//! From parsed objects to a resolution.

use super::resolution::Resolution;
use super::rules::{self, Rules};
use crate::base::workers::Workers;
use crate::input::InputFile;
use crate::input::extract::Selection;
use crate::input::object::Object;
use crate::report::describe::Describer;
use crate::{Errors, Result};

/// Parses the files in parallel, and reports all that are damaged.
pub fn parse<'a>(files: Vec<InputFile<'a>>, workers: &Workers) -> Result<Vec<Object<'a>>> {
    let _span = workers.span("parse");
    Errors::gather(workers.map_owned(files, Object::parse))
}

pub fn resolve<'a>(
    objects: Vec<Object<'a>>,
    rules: &Rules<'a, '_>,
    workers: &Workers,
) -> Result<Resolution<'a>> {
    let mut resolution = resolve_unwrapped(objects, rules, workers)?;
    resolution.restore(&rules.settled);
    resolution.wrap(rules.wraps);
    Ok(resolution)
}

/// All of resolution but the renaming that `--wrap` asks for.
pub(super) fn resolve_unwrapped<'a>(
    mut objects: Vec<Object<'a>>,
    rules: &Rules<'a, '_>,
    workers: &Workers,
) -> Result<Resolution<'a>> {
    let _span = workers.span("resolve");
    let candidates: Vec<_> = objects.iter_mut().map(Object::take_candidate).collect();
    let mut selection = Selection::new(&candidates);
    rules::select(&mut selection, rules);
    let mut resolution = Resolution::enter(objects, selection, workers)?;
    resolution.drop_duplicate_groups(rules);
    let clashes = resolution.choose_definitions(rules);
    if !rules.allow_multiple_definition {
        let mut describer = Describer::new(&resolution);
        let errors = clashes.into_iter().map(|(first, second)| describer.duplicate(first, second));
        Errors(errors.collect()).check()?;
    }
    Ok(resolution)
}
