//! Registration with the HIP and CUDA runtimes, which have the same interface under two prefixes.

use super::program::{Item, NULL, Program, Scope, Section, Step, Symbol, Value, Variable, call};
use super::table::{Entry, Table};
use gpuld_formats::Parts;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Runtime {
    Cuda,
    Hip,
}

/// The low three bits of a variable's flags, and the positions of the other bits.
const ORDINARY: i32 = 0;
const MANAGED: i32 = 1;
const SURFACE: i32 = 2;
const TEXTURE: i32 = 3;
const EXTERN_BIT: u8 = 3;
const CONSTANT_BIT: u8 = 4;
const NORMALIZED_BIT: u8 = 5;

impl Runtime {
    pub fn prefix(self) -> &'static str {
        match self {
            Self::Cuda => "cuda",
            Self::Hip => "hip",
        }
    }

    /// The numbers that mark this runtime's entries in a shared table. HIP's changed from 3 to 4.
    fn languages(self) -> &'static [i32] {
        match self {
            Self::Cuda => &[2],
            Self::Hip => &[3, 4],
        }
    }
}

/// A fat binary in the program, and the variable that holds the runtime's handle to it.
pub struct Fatbin {
    runtime: Runtime,
    descriptor: Symbol,
    handle: Symbol,
}

impl Fatbin {
    /// `prelinked` is the list of the modules' own fat binaries, in the protocol of `nvcc -dlink`.
    pub fn embed<'a>(
        program: &mut Program<'a>,
        runtime: Runtime,
        contents: Parts<'a>,
        prelinked: Option<Symbol>,
    ) -> Self {
        // The HIP runtime maps code objects straight from the file, so they start on a page.
        let (magic, images, descriptors) = match runtime {
            Runtime::Cuda => (0x4662_43b1, Section::read_only(".nv_fatbin", 8), ".nvFatBinSegment"),
            Runtime::Hip => {
                (0x4849_5046, Section::read_only(".hip_fatbin", 4096), ".hipFatBinSegment")
            }
        };
        let prefix = runtime.prefix();
        let payload = program.payload(&format!("{prefix}.fatbin"), images, contents);
        let fields = vec![
            Item::word(magic),
            Item::word(if prelinked.is_some() { 2 } else { 1 }),
            Item::Pointer(payload, 0),
            prelinked.map_or(Item::nulls(1), |list| Item::Pointer(list, 0)),
        ];
        let section = Section::writable(descriptors);
        Self {
            runtime,
            descriptor: program.define(&format!("{prefix}.descriptor"), section, fields),
            handle: program.variable(&format!("{prefix}.handle"), Item::nulls(1)),
        }
    }

    pub fn runtime(&self) -> Runtime {
        self.runtime
    }

    pub fn handle(&self) -> Value {
        self.handle.contents()
    }

    /// The steps that register the fat binary, with `contents` registering what it holds.
    pub fn register(&self, contents: Vec<Step>) -> Vec<Step> {
        let open = Scope::Imported.symbol(format!("__{}RegisterFatBinary", self.runtime.prefix()));
        let mut steps = vec![
            open.address().call_into(Variable::A, [self.descriptor.address()]),
            self.handle.set(Variable::A.get()),
        ];
        steps.extend(contents);
        if self.runtime == Runtime::Cuda {
            steps.push(call("__cudaRegisterFatBinaryEnd", [self.handle()]));
        }
        steps
    }

    pub fn unregister_at_exit(&self, program: &mut Program) -> Step {
        let prefix = self.runtime.prefix();
        let close = call(format!("__{prefix}UnregisterFatBinary"), [self.handle()]);
        program.at_exit(&format!("{prefix}.unregister"), vec![close])
    }

    /// The loop that registers each entry of a table. It changes only variable A.
    pub fn register_table(&self, table: Table, [start, stop]: [Value; 2]) -> [Step; 2] {
        let cursor = Variable::A;
        let entry = table.entry(cursor);
        let steps = self.register_entry(&entry);
        let mut body = match &entry.language {
            None => steps,
            Some(language) => {
                let only = |&number| {
                    Step::If(language.clone().equals(Value::Number(number)), steps.clone())
                };
                self.runtime.languages().iter().map(only).collect()
            }
        };
        body.push(Step::Set(cursor, cursor.get().plus(table.entry_size())));
        [Step::Set(cursor, start), Step::While(cursor.get().differs_from(stop), body)]
    }

    fn register_entry(&self, entry: &Entry) -> Vec<Step> {
        let Entry { address, name, size, flags, data, slot, .. } = entry;
        let [is_extern, is_constant, is_normalized] =
            &[EXTERN_BIT, CONSTANT_BIT, NORMALIZED_BIT].map(|bit| flags.clone().bits(bit, 1));
        let register = |what: &str, rest: &[&Value]| {
            let arguments = [self.handle()].into_iter().chain(rest.iter().copied().cloned());
            call(format!("__{}Register{what}", self.runtime.prefix()), Vec::from_iter(arguments))
        };
        let variable =
            |what, host| register(what, &[host, name, name, is_extern, size, is_constant, &NULL]);

        let mut kinds = vec![(ORDINARY, variable("Var", address))];
        match self.runtime {
            // Since CUDA 12 the runtime has no calls for surface and texture references.
            Runtime::Cuda => {
                kinds.extend(slot.iter().map(|slot| (MANAGED, variable("ManagedVar", slot))))
            }
            Runtime::Hip => {
                let managed = |slot| register("ManagedVar", &[slot, address, name, size, data]);
                kinds.extend(slot.iter().map(|slot| (MANAGED, managed(slot))));
                kinds.push((SURFACE, register("Surface", &[address, name, name, data, is_extern])));
                let texture = [address, name, name, data, is_normalized, is_extern];
                kinds.push((TEXTURE, register("Texture", &texture)));
            }
        }
        let by_kind = |(kind, step)| {
            Step::If(flags.clone().bits(0, 3).equals(Value::Number(kind)), vec![step])
        };
        let no_thread_limit = &Value::Number(-1);
        let kernel = [address, name, name, no_thread_limit, &NULL, &NULL, &NULL, &NULL, &NULL];
        vec![
            Step::If(size.clone().equals(NULL), vec![register("Function", &kernel)]),
            Step::If(size.clone().differs_from(NULL), kinds.into_iter().map(by_kind).collect()),
        ]
    }
}
