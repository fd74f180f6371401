//! Says what was raised and why: the kernels' records for the map, and the call paths behind them.

use super::code::Certainty;
use super::fixed_lds::FixedLds;
use super::functions::Functions;
use super::grant::Grant;
use super::graph::Graph;
use super::kernels::{Allocation, Kernel};
use super::lds::Lds;
use super::link::Link;
use super::needs::Needs;
use super::reader::OwnNeeds;
use crate::graph::callgraph::{Fold, Node};
use crate::report::map;
use gpuld_formats::names::demangle;
use std::cell::OnceCell;

/// A longer path is cut short, or thousands of kernels over one deep chain would take quadratic time.
const LONGEST_PATH: usize = 32;

pub struct Explainer<'r, 'a> {
    pub link: &'r Link<'r, 'a>,
    pub functions: &'r Functions<'r, 'a>,
    pub graph: &'r Graph<'a>,
    pub needs: &'r Needs<'r, 'a>,
    pub lds: &'r Lds,
    /// By kernel.
    pub fixed_lds: &'r [FixedLds],
    /// By `Resource`; made when first asked for.
    causes: [OnceCell<Cause>; 5],
}

#[derive(Clone, Copy)]
pub enum Resource {
    Vgprs,
    Agprs,
    Sgprs,
    Stack,
    Lds,
}

/// For each node, the calls that lead to the function that sets its need.
struct Cause {
    /// `None` for the stack, whose fold the needs have.
    fold: Option<Fold>,
    /// By node: where its path ends.
    ends: Vec<Node>,
}

/// A kernel's record without causes.
pub fn record(link: &Link, kernel: &Kernel, granted: &Allocation) -> map::Kernel {
    let resource = |name, of: fn(&Allocation) -> u64| map::Resource {
        name,
        value: of(granted),
        declared: of(&kernel.declared),
        set_by: Vec::new(),
        note: None,
    };
    let mut resources = vec![
        resource("registers", |allocation| allocation.total_vgprs.into()),
        resource("stack", |allocation| allocation.stack),
        resource("shared", |allocation| allocation.lds),
        resource("sgprs", |allocation| allocation.total_sgprs.into()),
    ];
    if link.hardware().is_some_and(|hardware| hardware.has_agprs()) {
        resources.push(resource("agprs", |allocation| allocation.agprs.into()));
    }
    map::Kernel {
        name: String::from_utf8_lossy(kernel.name).into_owned(),
        file: link.resolution.object(kernel.unit.file).file.to_string(),
        resources,
    }
}

impl<'r, 'a> Explainer<'r, 'a> {
    pub fn new(
        link: &'r Link<'r, 'a>,
        functions: &'r Functions<'r, 'a>,
        graph: &'r Graph<'a>,
        needs: &'r Needs<'r, 'a>,
        lds: &'r Lds,
        fixed_lds: &'r [FixedLds],
    ) -> Self {
        Self { link, functions, graph, needs, lds, fixed_lds, causes: Default::default() }
    }

    pub fn records(&self, kernels: &[Kernel], grants: &[Grant]) -> Vec<map::Kernel> {
        let explained = kernels.iter().zip(grants).enumerate().map(|(index, (kernel, grant))| {
            let mut record = record(self.link, kernel, &grant.allocation);
            record
                .resources
                .iter_mut()
                .for_each(|resource| self.explain(resource, index, kernel, grant));
            record
        });
        explained.collect()
    }

    fn explain(&self, record: &mut map::Resource, index: usize, kernel: &Kernel, grant: &Grant) {
        let Some(root) = self.graph.roots[index] else { return };
        let resource = match record.name {
            "registers" if grant.allocation.vgprs == kernel.declared.vgprs => Resource::Agprs,
            "registers" => Resource::Vgprs,
            "agprs" => Resource::Agprs,
            "sgprs" => Resource::Sgprs,
            "stack" => Resource::Stack,
            _ => Resource::Lds,
        };
        let is_raised = record.value > record.declared;
        if is_raised {
            record.set_by =
                self.path(resource, root.node).into_iter().map(|step| self.symbol(step)).collect();
        }
        record.note = match resource {
            Resource::Stack => grant
                .need
                .and_then(|need| need.total.unbounded_by)
                .map(|node| self.why_unbounded(node)),
            _ if !is_raised => None,
            Resource::Lds if self.lds.last[index].is_none() => {
                Some("as the compiler laid it out for a callee's own kernel".into())
            }
            Resource::Lds => self.lds.last[index].map(|last| {
                let name = demangle(self.link.resolution.symbol(last.symbol).name());
                if last.size == 0 {
                    format!("dynamic LDS ({name}) starts here")
                } else {
                    format!("ends with {name}")
                }
            }),
            _ => self.why_bounded(self.cause(resource).ends[root.node as usize]),
        };
    }

    fn symbol(&self, step: Option<Node>) -> String {
        step.map_or("...".into(), |node| {
            String::from_utf8_lossy(&self.functions.symbol(node)).into_owned()
        })
    }

    /// The functions from a kernel to the one that sets its need; `None` stands for those left out.
    pub fn path(&self, resource: Resource, kernel: Node) -> Vec<Option<Node>> {
        let cause = self.cause(resource);
        let fold = cause.fold.as_ref().unwrap_or(&self.needs.stack);
        let mut steps = fold.path(kernel).filter(|&node| self.graph.is_function(node));
        let mut path: Vec<_> = steps.by_ref().take(LONGEST_PATH).map(Some).collect();
        if steps.next().is_some() {
            path.extend(steps.next().map(|_| None));
            path.push(Some(cause.ends[kernel as usize]));
        }
        path
    }

    fn cause(&self, resource: Resource) -> &Cause {
        self.causes[resource as usize].get_or_init(|| {
            let calls = &self.graph.calls;
            let size = |&variable: &_| self.link.resolution.symbol(variable).size();
            let own = |own: &OwnNeeds| match (resource, own.registers.union(own.bound)) {
                (Resource::Vgprs, most) => most.vgprs.into(),
                (Resource::Agprs, most) => most.agprs.into(),
                (Resource::Sgprs, most) => most.sgprs.into(),
                _ => own.lds.iter().map(size).max().unwrap_or(0),
            };
            let fold = match resource {
                Resource::Stack => None,
                _ => Some(calls.maximum(|node| own(&self.graph.own[node as usize]))),
            };
            let ends = self.ends(fold.as_ref().unwrap_or(&self.needs.stack));
            Cause { fold, ends }
        })
    }

    /// Each path is walked only as far as one that has been walked before.
    fn ends(&self, fold: &Fold) -> Vec<Node> {
        let mut ends: Vec<Option<Node>> = vec![None; self.graph.own.len()];
        for start in 0..ends.len() as Node {
            let (mut walked, mut end) = (Vec::new(), start);
            for node in std::iter::once(start).chain(fold.path(start)) {
                let known = ends[node as usize];
                end = Some(known.unwrap_or(node))
                    .filter(|&node| self.graph.is_function(node))
                    .unwrap_or(end);
                if known.is_some() {
                    break;
                }
                walked.push(node);
            }
            walked.into_iter().for_each(|node| ends[node as usize] = Some(end));
        }
        ends.into_iter().flatten().collect()
    }

    pub fn why_unbounded(&self, node: Node) -> String {
        let (own, name) = (&self.graph.own[node as usize], self.functions.name(node));
        let reason = match (own.frame.certainty, own.unknown_callee) {
            _ if own.unreadable.is_some() => "cannot be decoded".into(),
            (Certainty::Estimated, _) => "does not state its frame size".into(),
            (Certainty::Dynamic, _) => "allocates stack at run time".into(),
            (_, Some(callee)) => format!(
                "calls {}, which no object defines",
                demangle(self.link.resolution.symbol(callee).name())
            ),
            _ if own.calls_outside => {
                "calls through a pointer that no function of the image fits".into()
            }
            _ => "may be recursive".into(),
        };
        format!("a lower bound: {name} {reason}")
    }

    fn why_bounded(&self, node: Node) -> Option<String> {
        let own = &self.graph.own[node as usize];
        let reason = match own.unreadable {
            Some(_) => "cannot be decoded",
            None if own.registers.union(own.bound) != own.registers => {
                "has indexed or image operands"
            }
            None => return None,
        };
        Some(format!("an upper bound: {} {reason}", self.functions.name(node)))
    }
}
