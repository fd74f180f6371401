//! Kernels that cannot fit, and needs that could not be known.

use super::code::Certainty;
use super::explain::{Explainer, Resource};
use super::fixed_lds;
use super::grant::{Grant, LARGEST_DYNAMIC_STACK};
use super::kernels::{Allocation, Kernel};
use super::note::OS_ABI_HSA;
use super::reader::OwnNeeds;
use crate::graph::callgraph::Node;
use crate::input::object::SymbolRef;
use crate::{Code, Diagnostic, Errors, Severity};
use gpuld_formats::amdgpu::hardware::Hardware;
use gpuld_formats::names::demangle;
use std::cmp::Reverse;

/// How many functions or variables one message names.
const LISTED: usize = 5;
/// Finding a kernel's largest contributors walks all that it reaches, so only so many get them.
const DETAILED_ERRORS: usize = 20;
const RECORD_NEEDS: &str =
    "compile with clang 23 or later and the options that `gpuld flags --separate CLANG` prints";

impl Explainer<'_, '_> {
    pub fn limit_errors(&self, kernels: &[Kernel], grants: &[Grant]) -> Errors {
        let mut errors = Errors::default();
        for (index, (kernel, grant)) in kernels.iter().zip(grants).enumerate() {
            let Some(root) = self.graph.roots[index] else { continue };
            let detailed = errors.0.len() < DETAILED_ERRORS;
            let hardware = self.link.hardware();
            errors.0.extend(
                hardware.and_then(|hardware| {
                    self.too_many_registers(hardware, kernel, grant, detailed)
                }),
            );
            errors.0.extend(self.too_much_lds(index, kernel, grant, detailed));
            errors.0.extend(self.displaced_dynamic_lds(index, root.node, kernel, grant));
            if grant.allocation.stack > u32::MAX.into() {
                errors.push(self.too_much_stack(kernel, grant, u32::MAX.into(), root.node));
            }
        }
        errors
    }

    pub fn warnings(&self, kernels: &[Kernel], grants: &[Grant]) -> Vec<Diagnostic> {
        // If a kernel stays within its translation unit, the compiler's figures already cover the
        // code that we cannot read, but for what the kernel calls through a pointer.
        let needs = grants.iter().filter_map(|grant| grant.need);
        let (within, across): (Vec<_>, Vec<_>) =
            needs.partition(|need| need.is_within_unit && !need.total.has_unknown_callee);
        let callers = self.reached_from(
            within.iter().filter(|need| need.total.has_indirect_call).map(|need| need.node),
        );
        let hubs = callers
            .iter()
            .flat_map(|&node| self.graph.calls.callees(node))
            .filter(|&&callee| !self.graph.is_function(callee));
        let roots = across.iter().map(|need| need.node).chain(hubs.copied());
        let reached = self.reached_from(roots);
        let with = |has: fn(&OwnNeeds) -> bool| -> Vec<Node> {
            reached.iter().copied().filter(|&node| has(&self.graph.own[node as usize])).collect()
        };
        let warnings = [
            self.kernels_without_descriptors(),
            self.unknown_processor(!reached.is_empty()),
            self.unreadable_code(&with(|own| own.unreadable.is_some())),
            self.estimated_frames(&with(|own| {
                own.unreadable.is_none() && own.frame.certainty == Certainty::Estimated
            })),
            self.unknown_callees(&with(|own| own.unknown_callee.is_some())),
            self.foreign_lds(kernels),
        ];
        let oversized = kernels.iter().zip(grants).filter_map(|(kernel, grant)| {
            let limit = self.link.hardware()?.stack_limit(kernel.descriptor.lanes());
            let root = grant.need?.node;
            let is_over = (limit.max(kernel.declared.stack) + 1..=u32::MAX.into())
                .contains(&grant.allocation.stack);
            is_over.then(|| Diagnostic {
                severity: Severity::Warning,
                ..self.too_much_stack(kernel, grant, limit, root)
            })
        });
        let of_kernels =
            kernels.iter().zip(grants).enumerate().flat_map(|(index, (kernel, grant))| {
                [
                    self.capped_stack(kernel, grant),
                    self.missing_hidden_arguments(kernel, grant),
                    self.unlisted_dynamic_lds(index, kernel, grant),
                ]
            });
        let of_kernels = oversized.take(LISTED).chain(of_kernels.flatten().take(LISTED));
        warnings.into_iter().flatten().chain(of_kernels).collect()
    }

    fn limit_error(&self, kernel: &Kernel, problem: String) -> Diagnostic {
        let message = format!("kernel {} {problem}", demangle(kernel.name));
        let file = &self.link.resolution.object(kernel.unit.file).file;
        Diagnostic::error(Code::ResourceLimit, message).file(file).symbol(kernel.name)
    }

    fn too_many_registers(
        &self,
        hardware: Hardware,
        kernel: &Kernel,
        grant: &Grant,
        detailed: bool,
    ) -> Option<Diagnostic> {
        let (granted, root, launch) = (grant.allocation, grant.need?.node, kernel.launch());
        let (limit, most) = (hardware.vgpr_limit(launch), hardware.addressable());
        let certain = grant.need?.total.registers;
        let target = self.link.target.processor;
        let (resource, problem) = if certain.sgprs > most.sgprs {
            (
                Resource::Sgprs,
                format!("needs {} SGPRs, but {target} has {}", certain.sgprs, most.sgprs),
            )
        } else if certain.vgprs > most.vgprs {
            (
                Resource::Vgprs,
                format!("needs {} VGPRs, but {target} has {}", certain.vgprs, most.vgprs),
            )
        } else if granted.total_vgprs > limit.max(kernel.declared.total_vgprs) {
            let (count, size) = (granted.total_vgprs, launch.workgroup_size);
            (
                Resource::Vgprs,
                format!(
                    "needs {count} VGPRs, but with {size} work-items in a workgroup {target} allows {limit}"
                ),
            )
        } else {
            return None;
        };
        let mut error = self.limit_error(kernel, problem).note(self.call_path(resource, root));
        if granted.agprs > 0 {
            error = error.note(format!(
                "{} of them are AGPRs, by the {}",
                granted.agprs,
                self.call_path(Resource::Agprs, root)
            ));
        }
        if detailed {
            let count = |node: Node| match (resource, self.graph.own[node as usize].registers) {
                (Resource::Sgprs, own) => own.sgprs,
                (_, own) => hardware.total_vgprs(own),
            };
            let mut users = self.reached_from([root].into_iter());
            // A kernel's own registers are not read if its descriptor has counted them.
            users.retain(|&node| count(node) > 0);
            users.sort_by_key(|&node| Reverse(count(node)));
            error.notes.extend(
                users
                    .iter()
                    .take(LISTED)
                    .map(|&node| format!("{} uses {}", self.function(node), count(node))),
            );
        }
        // The compiler lets a function use AGPRs as spare room, within a budget that it has to itself.
        let help = if hardware.has_unified_registers() && granted.agprs > 0 {
            "compile with the options of `gpuld flags --separate CLANG`, which keep functions from spilling to AGPRs, or give the kernel a smaller largest workgroup with __launch_bounds__"
        } else {
            "give the kernel a smaller largest workgroup, with __launch_bounds__ or --gpu-max-threads-per-block"
        };
        Some(error.help(help))
    }

    fn too_much_lds(
        &self,
        index: usize,
        kernel: &Kernel,
        grant: &Grant,
        detailed: bool,
    ) -> Option<Diagnostic> {
        let (size, root) = (grant.allocation.lds, self.graph.roots[index]?.node);
        let limit = self.link.hardware().map_or(u32::MAX.into(), Hardware::lds_limit);
        if size <= limit.max(kernel.declared.lds) {
            return None;
        }
        let problem =
            format!("needs {size} bytes of LDS, but {} has {limit}", self.link.target.processor);
        let mut error = self.limit_error(kernel, problem).note(self.call_path(Resource::Lds, root));
        if kernel.declared.lds > 0 {
            error.notes.push(format!("its own object placed {} bytes", kernel.declared.lds));
        }
        if detailed {
            let blocks = self.lds.blocks.iter().filter(|block| block.kernels.contains(&index));
            let mut variables: Vec<_> = blocks.flat_map(|block| &block.variables).collect();
            variables.sort_by_key(|variable| Reverse(variable.size));
            error.notes.extend(variables.iter().take(LISTED).map(|variable| {
                format!("{} takes {} bytes", self.variable(variable.symbol), variable.size)
            }));
            let used =
                kernel.declared.lds + variables.iter().map(|variable| variable.size).sum::<u64>();
            if used <= limit {
                error.notes.push(format!("only {used} bytes are its own: a variable has one offset in all kernels that share it"));
            }
        }
        Some(error.help("make the variables smaller, or split the kernel"))
    }

    /// Without a record, a kernel's code has the start of its dynamic LDS as a constant.
    fn displaced_dynamic_lds(
        &self,
        index: usize,
        root: Node,
        kernel: &Kernel,
        grant: &Grant,
    ) -> Option<Diagnostic> {
        let is_displaced = grant.allocation.lds > kernel.declared.lds
            && self.graph.has_fixed_dynamic_lds(index, kernel);
        is_displaced.then(|| {
            let error = self.limit_error(
                kernel,
                "has its dynamic LDS where the variables of its callees have to go".into(),
            );
            error
                .note(self.call_path(Resource::Lds, root))
                .help("compile the kernel's file as its callees were, with the options of `gpuld flags --separate CLANG`")
        })
    }

    fn too_much_stack(&self, kernel: &Kernel, grant: &Grant, limit: u64, root: Node) -> Diagnostic {
        let problem = format!(
            "needs {} bytes of stack, but a launch can give it {limit}",
            grant.allocation.stack
        );
        let mut error =
            self.limit_error(kernel, problem).note(self.call_path(Resource::Stack, root));
        let frame = |node: Node| self.graph.own[node as usize].frame.size;
        let mut path: Vec<_> =
            self.path(Resource::Stack, root).into_iter().flatten().chain([root]).collect();
        path.sort_by_key(|&node| Reverse(frame(node)));
        error.notes.extend(
            path.iter().take(LISTED).map(|&node| {
                format!("{} has a frame of {} bytes", self.function(node), frame(node))
            }),
        );
        error.help("move large arrays to global memory")
    }

    /// PAL, Mesa and code object version 2 state a kernel's resources in ways that we do not read.
    fn kernels_without_descriptors(&self) -> Option<Diagnostic> {
        let header = self.link.resolution.objects.first()?.elf.header();
        let format = match (header.os_abi.0, header.abi_version) {
            (OS_ABI_HSA, 0) => "code object version 2",
            (0 | OS_ABI_HSA, _) => return None,
            _ => "PAL and Mesa objects",
        };
        let calls_out = |&node: &Node| {
            let object = self.link.resolution.object(self.functions.file(node));
            let mut targets = self
                .functions
                .relocations(node)
                .filter_map(|relocation| self.functions.named_by(object, relocation));
            targets.any(|target| self.functions.file(target) != object.id)
        };
        let callers: Vec<_> = (0..self.functions.count() as Node).filter(calls_out).collect();
        let warning = self.about(
            &callers,
            "no kernel gets more registers or stack for the callees of",
            |_| " calls into another object".into(),
        )?;
        Some(
            warning
                .note(format!("gpuld does not repair {format}"))
                .help("compile with -flto, so that the compiler sees all calls"),
        )
    }

    fn unknown_processor(&self, has_calls: bool) -> Option<Diagnostic> {
        (has_calls && self.link.hardware().is_none()).then(|| {
            let message = format!(
                "the registers of {} are not known, so no kernel gets more for its callees",
                self.link.target.processor
            );
            Diagnostic::warning(Code::UnknownResources, message)
                .help("compile with -flto, so that the compiler sees all calls")
        })
    }

    fn unreadable_code(&self, nodes: &[Node]) -> Option<Diagnostic> {
        self.link.hardware()?;
        let detail = |node: Node| {
            format!(" at offset {:#x}", self.graph.own[node as usize].unreadable.unwrap_or(0))
        };
        let warning = self.about(nodes, "cannot decode", detail)?;
        Some(
            warning
                .note(format!(
                    "their kernels get all the registers that fit, and {}",
                    self.unknown_stack()
                ))
                .help(RECORD_NEEDS),
        )
    }

    fn estimated_frames(&self, nodes: &[Node]) -> Option<Diagnostic> {
        let detail = |node: Node| {
            format!(": estimated at {} bytes", self.graph.own[node as usize].frame.size)
        };
        let warning = self.about(nodes, "cannot read the stack frame size of", detail)?;
        Some(
            warning
                .note(format!("their kernels get the estimate and {}", self.unknown_stack()))
                .help("compile with -fstack-size-section, or link bitcode with -mllvm -stack-size-section"),
        )
    }

    fn unknown_callees(&self, nodes: &[Node]) -> Option<Diagnostic> {
        let name = |symbol: SymbolRef| {
            format!(
                " calls {}, which no object defines",
                demangle(self.link.resolution.symbol(symbol).name())
            )
        };
        let detail =
            |node: Node| self.graph.own[node as usize].unknown_callee.map(name).unwrap_or_default();
        Some(
            self.about(nodes, "cannot know the registers and stack of all callees of", detail)?
                .help("link the object that defines them"),
        )
    }

    fn foreign_lds(&self, kernels: &[Kernel]) -> Option<Diagnostic> {
        let suspects = fixed_lds::suspects(self.fixed_lds, &self.lds.sizes);
        let mut nodes: Vec<_> = suspects.keys().copied().collect();
        nodes.sort_by_key(|&node| !self.graph.own[node as usize].lds_access.touches);
        let detail = |node| {
            let kernel = demangle(kernels[suspects[&node]].name);
            format!(" is called by kernel {kernel}, for which its compiler laid out no LDS")
        };
        let warning = self.about(&nodes, "cannot allocate any LDS variables of", detail)?;
        Some(warning.note("if it has any, they may overlap the kernel's; it is harmless if it has none, but its code does not show that").help(RECORD_NEEDS))
    }

    fn kernel_warning(&self, kernel: &Kernel, problem: String) -> Diagnostic {
        Diagnostic {
            severity: Severity::Warning,
            code: Code::UnknownResources,
            ..self.limit_error(kernel, problem)
        }
    }

    fn capped_stack(&self, kernel: &Kernel, grant: &Grant) -> Option<Diagnostic> {
        let Allocation { stack, dynamic_stack, .. } = grant.allocation;
        (dynamic_stack && stack > LARGEST_DYNAMIC_STACK).then(|| {
            let problem = format!("needs at least {stack} bytes of stack, but some runtimes will give it only {LARGEST_DYNAMIC_STACK}");
            let mut warning = self.kernel_warning(kernel, problem);
            let cause = grant.need.and_then(|need| need.total.unbounded_by);
            warning.notes.extend(cause.map(|node| format!("that is {}", self.why_unbounded(node))));
            warning
                .note("ROCm up to 6.3 and libomptarget cut the stack of a kernel that has the dynamic-stack bit")
                .help("move large arrays to global memory, or use a later ROCm; for OpenMP, set LIBOMPTARGET_STACK_SIZE")
        })
    }

    /// The compiler leaves them all out if it saw no callee that reads them.
    fn missing_hidden_arguments(&self, kernel: &Kernel, grant: &Grant) -> Option<Diagnostic> {
        let is_read =
            grant.need.is_some_and(|need| !need.is_gcc && need.total.hidden.includes_any());
        (is_read && kernel.entry.is_some() && kernel.hidden_start().is_none()).then(|| {
            let warning = self.kernel_warning(kernel, "has no hidden arguments, but calls a function that reads them".into());
            warning.help("the link has replaced a callee that the compiler saw; move that callee to a file of its own")
        })
    }

    /// Before version 5 nothing shows whether a kernel without a record has dynamic LDS.
    fn unlisted_dynamic_lds(
        &self,
        index: usize,
        kernel: &Kernel,
        grant: &Grant,
    ) -> Option<Diagnostic> {
        let own = &self.graph.own[self.graph.roots[index]?.node as usize];
        let is_raised = grant.allocation.lds > kernel.declared.lds;
        (is_raised && !self.link.is_version_5() && !own.leaves_lds_to_linker).then(|| {
            let problem = "may have its dynamic LDS where the variables of its callees have to go";
            self.kernel_warning(kernel, problem.into())
                .help("compile with -mcode-object-version=5 or later")
        })
    }

    fn unknown_stack(&self) -> &'static str {
        if self.link.is_version_5() {
            "1024 more bytes of stack for each"
        } else {
            "16384 more bytes of stack"
        }
    }

    /// One warning about all of these functions.
    fn about(
        &self,
        nodes: &[Node],
        problem: &str,
        detail: impl Fn(Node) -> String,
    ) -> Option<Diagnostic> {
        let first = *nodes.first()?;
        let others = match nodes.len() - 1 {
            0 => String::new(),
            1 => " and 1 other function".into(),
            count => format!(" and {count} other functions"),
        };
        let mut warning = Diagnostic::warning(
            Code::UnknownResources,
            format!("{problem} {}{others}", self.functions.name(first)),
        );
        warning
            .notes
            .extend(nodes.iter().take(LISTED).map(|&node| self.function(node) + &detail(node)));
        Some(
            warning
                .file(&self.link.resolution.object(self.functions.file(first)).file)
                .symbol(&self.functions.symbol(first)),
        )
    }

    /// The functions among all that `roots` reach, in link order.
    fn reached_from(&self, roots: impl Iterator<Item = Node>) -> Vec<Node> {
        let mut is_reached = vec![false; self.graph.own.len()];
        let mut pending: Vec<_> = roots.collect();
        while let Some(node) = pending.pop() {
            if !std::mem::replace(&mut is_reached[node as usize], true) {
                pending.extend(self.graph.calls.callees(node));
            }
        }
        (0..self.functions.count() as Node).filter(|&node| is_reached[node as usize]).collect()
    }

    fn call_path(&self, resource: Resource, root: Node) -> String {
        let steps = [Some(root)].into_iter().chain(self.path(resource, root));
        let names: Vec<_> =
            steps.map(|step| step.map_or("...".into(), |node| self.functions.name(node))).collect();
        format!("call path: {}", names.join(" -> "))
    }

    fn function(&self, node: Node) -> String {
        format!(
            "{} in {}",
            self.functions.name(node),
            self.link.resolution.object(self.functions.file(node)).file
        )
    }

    fn variable(&self, symbol: SymbolRef) -> String {
        let resolution = self.link.resolution;
        format!(
            "{} in {}",
            demangle(resolution.symbol(symbol).name()),
            resolution.object(symbol.file).file
        )
    }
}
