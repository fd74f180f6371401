//! Links the device code of a host link's inputs, and adds its registration to that link.

mod device;
mod host;
mod request;

pub use request::Request;

use super::host_tools::HostLinker;
use super::targets::{Environment, Report};
use crate::offload::Plan;
use crate::offload::across::clang::Waiting;
use crate::offload::hostlink::members::Family;
use crate::offload::hostlink::search::open_inputs;
use gpuld_linker::base::workers::Workers;
use request::Run;

pub fn wrap(request: &Request, environment: Environment) -> Report {
    let (Request { line, .. }, Environment { files, toolchain, .. }) = (request, environment);
    Report::of(|warnings| {
        request.check()?;
        warnings.extend(request.unused_options());
        let found = request.linker_name().map(|name| toolchain.find_linker(name)).transpose()?;
        let (path, family) = found.unwrap_or(("ld".into(), Family::Unknown));
        let linker = HostLinker { path, family, is_verbose: request.options.wrapper_verbose };
        let mut threads = request.link.options.threads;
        let tokens = toolchain.claim_threads(&mut threads);
        let (workers, settings) = (&Workers::new(threads), &request.settings());

        let folders = &|| toolchain.default_folders(&linker);
        let mut inputs = open_inputs(line, family, folders, settings.host, files, workers)?;
        inputs.files.extend(request.objects.iter().cloned());
        let waiting = request.takes_libraries().then(|| Waiting::find(&inputs.files, line, files));
        let waiting = &waiting.transpose()?.unwrap_or_default();
        let arena = &Default::default();
        let plan = &Plan::new(&inputs, waiting, settings, arena, workers, warnings)?;
        let run = Run { request, environment, linker, plan };
        let images = run.link_devices(threads, warnings)?;
        // The host linker may have a use for them.
        drop(tokens);
        run.finish(&images)
    })
}
