//! Where gpuld's default result differs from the reference linker's on purpose.
//!
//! Every recorded link that is not listed here has to equal its snapshot in default mode too. One
//! that is listed has to differ, and only in the parts of the dump that its repairs name.

/// A difference that `--no-repair` takes away. The manual describes each of them.
pub struct Repair {
    pub name: &'static str,
    /// How the dump's paragraphs that may differ begin.
    parts: &'static [&'static str],
    /// Whether what follows those parts moves, so that addresses and contents cannot be compared.
    moves_addresses: bool,
    /// Each is `VENDOR/CASE/TARGET` and the names of its links.
    links: &'static [(&'static str, &'static str)],
}

const DYNAMIC_RELOCATIONS: &[&str] = &["section .rela.dyn ", "section .dynamic "];

const REPAIRS: &[Repair] = &[
    Repair {
        name: "untyped and absolute symbols are bound at link time",
        parts: DYNAMIC_RELOCATIONS,
        moves_addresses: false,
        links: &[
            ("amdgpu/archives/gfx1100", "exclude-libs"),
            (
                "amdgpu/exports/gfx1100",
                "anonymous-version functions non-weak-functions symbol-versions",
            ),
            ("amdgpu/relocations/gfx1100", "applied emitted preemptible relinked shared unsorted"),
            (
                "amdgpu/script-corners/gfx1100",
                "dead-string empty-insert empty-overlay keep-excluded subalign",
            ),
            ("amdgpu/script-inputs/gfx1100", "version"),
            ("amdgpu/sections/gfx1100", "reserved"),
        ],
    },
    Repair {
        name: "untyped and absolute symbols are bound at link time, and the tables change size",
        parts: DYNAMIC_RELOCATIONS,
        moves_addresses: true,
        links: &[
            (
                "amdgpu/archives/gfx1100",
                "archive-first back-reference bsd by-content entry-extracts exact-name
                 first-lazy-wins first-path-wins group index-64 namesakes object-wins path
                 path-after push-state response-file search short-group start-lib thin thin-whole
                 twice undefined undefined-glob unindexed whole",
            ),
            (
                "amdgpu/exports/gfx1100",
                "default entry-number gnu-hash no-symbolic sysv-hash undefined-version",
            ),
            ("amdgpu/groups/gfx1100", "backward forward relinked tombstones"),
            (
                "amdgpu/renaming/gfx1100",
                "defsym-alias defsym-number defsym-override no-wrapper wrap wrap-defined wrap-lazy
                 wrap-undefined",
            ),
            (
                "amdgpu/resolution/gfx1100",
                "allow-duplicates backward forward ignore-all muldefs only-warn undefs",
            ),
            ("amdgpu/script-corners/gfx1100", "provide-twice"),
            ("amdgpu/script-expressions/gfx1100", "override symbols symbols-pie"),
            ("amdgpu/script-inputs/gfx1100", "input stub-library"),
        ],
    },
    Repair {
        name: "the values of symbols that are bound at link time are in the data",
        parts: &["section .data ", "section .got "],
        moves_addresses: false,
        links: &[
            ("amdgpu/relocations/gfx1100", "applied"),
            ("amdgpu/script-corners/gfx1100", "provide-twice"),
            ("amdgpu/script-expressions/gfx1100", "override"),
        ],
    },
    Repair {
        name: "once no relocation tells two versions of a symbol apart, the dump swaps their labels",
        parts: &["section .dynsym ", "section .gnu.version "],
        moves_addresses: false,
        links: &[("amdgpu/exports/gfx1100", "symbol-versions")],
    },
    Repair {
        name: "under --no-undefined an undefined weak symbol is null, and not left to the loader",
        parts: &["section .rela.dyn ", "section .dynsym ", "section .hash "],
        moves_addresses: true,
        links: &[
            ("amdgpu/collection/gfx1100", "shared"),
            ("amdgpu/resolution/gfx1100", "only-warn"),
        ],
    },
    Repair {
        name: "the first segment starts at address 0",
        parts: &["segment LOAD"],
        moves_addresses: true,
        links: &[
            ("amdgpu/script-expressions/gfx1100", "functions"),
            ("amdgpu/script-sections/gfx1100", "addresses unchecked"),
            ("amdgpu/segments/gfx1100", "image-base nmagic omagic"),
        ],
    },
    Repair {
        name: "a script's symbol for the size of the headers counts the added segment",
        parts: &["section .dynsym ", "section .symtab "],
        moves_addresses: false,
        links: &[("amdgpu/script-expressions/gfx1100", "functions")],
    },
    Repair {
        name: "a kernel gets the registers and stack of its callees",
        parts: &["kernel \"run\"", "descriptor run.kd ", "section .rodata "],
        moves_addresses: false,
        links: &[("amdgpu/asm-branch/gfx1100", "link"), ("amdgpu/comdat/gfx1100", "link")],
    },
    Repair {
        name: "a kernel whose callees are all known loses its dynamic-stack bit and unused hidden arguments",
        parts: &["kernel ", "descriptor ", "section .rodata "],
        moves_addresses: false,
        links: &[
            ("amdgpu/classes/gfx1100", "shared smallest"),
            ("amdgpu/cross-call/gfx1100", "link"),
            ("amdgpu/data-pointers/gfx1100", "link"),
            ("amdgpu/debug-info/gfx1100", "link"),
            (
                "amdgpu/debug-options/gfx1100",
                "collected compressed-input compressed-output discard-all discard-emitted
                 relinked strip-all strip-debug",
            ),
            ("amdgpu/gc-sections/gfx1100", "link"),
            ("amdgpu/got-globals/gfx1100", "link"),
            ("amdgpu/host-variable/gfx1100", "link"),
            ("amdgpu/init-fini/gfx1100", "link"),
            ("amdgpu/kernels/gfx1100", "emitted ordered pie relinked static"),
            ("amdgpu/merge-strings/gfx1100", "link"),
            ("amdgpu/messages/gfx1100", "complete"),
            ("amdgpu/script-layout/gfx1100", "link"),
            ("amdgpu/script-table/gfx1100", "link"),
            ("amdgpu/weak-common/gfx1100", "link"),
        ],
    },
    Repair {
        name: "-r lists its inputs' translation units",
        parts: &["section .gpuld.units ", "section .rela.gpuld.units "],
        moves_addresses: false,
        links: &[
            ("amdgpu/classes/gfx1100", "partial"),
            ("amdgpu/debug-options/gfx1100", "partial-stripped partial"),
            ("amdgpu/kernels/gfx1100", "again partial"),
        ],
    },
    Repair {
        name: "a second -r gives that list a section symbol",
        parts: &["section .symtab "],
        moves_addresses: false,
        links: &[("amdgpu/kernels/gfx1100", "again")],
    },
    Repair {
        name: "the metadata notes become one, for the output's target",
        parts: &["metadata"],
        moves_addresses: false,
        links: &[("amdgpu/xnack-merge/gfx1100", "link")],
    },
    Repair {
        name: "stripping keeps the symbols that the loader reads from .symtab",
        parts: &["section .symtab "],
        moves_addresses: false,
        links: &[("amdgpu/debug-options/gfx1100", "strip-all")],
    },
    Repair {
        name: "debug information about a removed constant gets a tombstone",
        parts: &["section .debug_addr "],
        moves_addresses: false,
        links: &[("amdgpu/script-corners/gfx1100", "dead-string empty-got keep-excluded")],
    },
    Repair {
        name: "-r writes no section for common symbols",
        parts: &["section COMMON "],
        moves_addresses: false,
        links: &[
            ("amdgpu/commons/gfx1100", "partial"),
            ("amdgpu/script-selection/gfx1100", "partial"),
        ],
    },
    Repair {
        name: "-r with --gc-sections leaves no empty group",
        parts: &["section .group", "section .symtab "],
        moves_addresses: false,
        links: &[("amdgpu/collection/gfx1100", "partial")],
    },
    Repair {
        name: "constructors are sorted into arrays",
        parts: &[
            "segment ",
            "section .nv.global.init ",
            "section .rela.nv.global.init ",
            "section .symtab ",
            "section .nv.merc.nv.global.init ",
            "section .nv.merc.rela.nv.global.init ",
            "section .nv.merc.symtab ",
        ],
        moves_addresses: true,
        links: &[("cuda/constructors/sm_80", "link"), ("cuda/constructors/sm_100", "link")],
    },
    Repair {
        name: "a common variable gets its largest alignment",
        parts: &["section .nv.global ", "section .symtab ", "section .nv.merc.symtab "],
        moves_addresses: false,
        links: &[
            ("cuda/references/sm_52-12.9", "link"),
            ("cuda/references/sm_80", "link"),
            ("cuda/references/sm_100", "link"),
        ],
    },
    Repair {
        name: "a pointer to a weak function keeps the function",
        parts: &[
            "segment ",
            "section .text.twice ",
            "section .nv.info",
            "section .nv.callgraph ",
            "section .rel.nv.constant3 ",
            "section .rel.debug_frame ",
            "section .symtab ",
        ],
        moves_addresses: true,
        links: &[("cuda/weak-address/sm_80", "link")],
    },
    Repair {
        name: "dynamic shared memory gets the largest alignment that is declared for it",
        parts: &["section .nv.shared.", "section .text."],
        moves_addresses: false,
        links: &[
            ("cuda/dynamic-shared/sm_90-13.5", "redeclared"),
            ("cuda/dynamic-shared/sm_100-13.5", "redeclared"),
            ("cuda/dynamic-shared-ptx/sm_80", "link"),
        ],
    },
    Repair {
        name: "-r leaves the size of constant bank 3 to the final link",
        parts: &[
            "section .text.run ",
            "section .rel.text.run ",
            "section .rela.text.run ",
            "section .symtab ",
            "section .nv.merc.rela.text.run ",
            "section .nv.merc.symtab ",
        ],
        moves_addresses: false,
        links: &[("cuda/constant-size/sm_80", "partial"), ("cuda/constant-size/sm_100", "partial")],
    },
    Repair {
        name: "a host object that is bitcode may use any kernel",
        parts: &[
            "segment ",
            "section .nv.constant0._Z10by_addressPi ",
            "section .text._Z10by_addressPi ",
            "section .nv.info",
            "section .debug_frame ",
            "section .rel.debug_frame ",
            "section .symtab ",
        ],
        moves_addresses: false,
        links: &[("cuda/kernel-removal/sm_80", "host-bitcode")],
    },
];

/// The repairs that show in the link `VENDOR/CASE/TARGET/LINK`.
pub fn of_link(name: &str) -> Vec<&'static Repair> {
    REPAIRS.iter().filter(|repair| repair.links().any(|link| link == name)).collect()
}

/// Every link that some repair names.
pub fn repaired_links() -> impl Iterator<Item = String> {
    REPAIRS.iter().flat_map(Repair::links)
}

impl Repair {
    fn links(&self) -> impl Iterator<Item = String> {
        self.links.iter().flat_map(|(folder, names)| {
            names.split_whitespace().map(move |name| format!("{folder}/{name}"))
        })
    }
}

/// The part of a dump that the repairs leave alone.
pub fn untouched(dump: &str, repairs: &[&Repair]) -> String {
    let mut is_touched = false;
    let mut lines = Vec::new();
    for line in dump.lines() {
        if !line.starts_with(' ') {
            let mut parts = repairs.iter().flat_map(|repair| repair.parts);
            is_touched = parts.any(|part| line.starts_with(part));
        }
        if !is_touched {
            lines.push(line.to_owned());
        }
    }
    if repairs.iter().any(|repair| repair.moves_addresses) {
        lines = lines.iter().map(|line| without_numbers(line)).collect();
        // The dump sorts some lines by address.
        lines.sort();
    }
    lines.join("\n")
}

fn without_numbers(line: &str) -> String {
    let words = line.split(' ').map(|word| word.split("0x").next().unwrap_or_default());
    match line.split_whitespace().next() {
        Some(contents @ ("xxh3" | "bytes")) => contents.into(),
        _ => Vec::from_iter(words).join(" "),
    }
}
