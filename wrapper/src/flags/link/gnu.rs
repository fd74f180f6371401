//! lld's options.

use super::keywords::{self, unreadable_relocations};
use super::request::Request;
use super::row::{Row, Value, done, flag, valued};
use gpuld_formats::compress::Method;
use gpuld_linker::amdgpu::{BuildId, Discard, Kind, Merging, Paging, Symbolic};
use gpuld_linker::resolve::Wrap;
use gpuld_linker::script::{Text, ast::Sort};
use gpuld_linker::{Result, Severity};

#[rustfmt::skip]
pub const LINK: &[Row] = &[
    valued("flavor", "gnu", |_, v| v.choice(&[("gnu", ())])),
    flag("pie pic-executable", |r| set_kind(r, Kind::Pie)),
    flag("no-pie", |r| set_kind(r, Kind::Static)),
    valued("z", "KEYWORD", keywords::apply),

    // Symbols.
    valued("e entry", "SYMBOL", |r, v| done(r.options.amdgpu.symbols.entry.insert(v.text()?))),
    valued("undefined-glob", "PATTERN", |r, v| v.text().map(|text| r.options.amdgpu.symbols.undefined_patterns.push(text))),
    valued("wrap", "SYMBOL", |r, v| v.text().map(|text| r.options.amdgpu.symbols.wraps.push(Wrap::new(&text)))),
    flag("dependent-libraries", |r| r.options.amdgpu.symbols.ignore_dependent_libraries = false),
    flag("no-dependent-libraries", |r| r.options.amdgpu.symbols.ignore_dependent_libraries = true),
    flag("allow-multiple-definition", |r| r.options.amdgpu.symbols.allow_multiple_definition = true),
    flag("no-allow-multiple-definition", |r| r.options.amdgpu.symbols.allow_multiple_definition = false),
    valued("unresolved-symbols", "POLICY", |r, v| done(r.options.amdgpu.symbols.report_undefined.insert(v.choice(&[
        ("report-all", true), ("ignore-in-shared-libs", true), ("ignore-all", false), ("ignore-in-object-files", false),
    ])?))),
    flag("warn-unresolved-symbols", |r| r.options.amdgpu.symbols.warn_undefined = true),
    flag("error-unresolved-symbols", |r| r.options.amdgpu.symbols.warn_undefined = false),
    flag("x discard-all", |r| r.options.amdgpu.symbols.discard = Discard::All),
    flag("X discard-locals", |r| r.options.amdgpu.symbols.discard = Discard::Labels),
    flag("discard-none", |r| r.options.amdgpu.symbols.discard = Discard::None),
    flag("s strip-all", |r| (r.options.amdgpu.symbols.strip, r.options.amdgpu.sections.strip_debug) = (true, true)),
    flag("S strip-debug", |r| (r.options.amdgpu.symbols.strip, r.options.amdgpu.sections.strip_debug) = (false, true)),

    // Exports.
    flag("E export-dynamic", |r| r.options.amdgpu.exports.export_dynamic = true),
    flag("no-export-dynamic", |r| r.options.amdgpu.exports.export_dynamic = false),
    valued("export-dynamic-symbol", "PATTERN", |r, v| v.text().map(|text| r.options.amdgpu.exports.patterns.push(text))),
    valued("export-dynamic-symbol-list", "FILE", dynamic_list),
    valued("dynamic-list", "FILE", |r, v| dynamic_list(r, v).map(|()| r.options.amdgpu.exports.bind_unlisted = true)),
    valued("version-script", "FILE", |r, v| read(r, &v).map(|file| r.options.amdgpu.exports.version_scripts.push(file))),
    flag("undefined-version", |r| r.options.amdgpu.exports.allow_undefined_version = true),
    flag("no-undefined-version", |r| r.options.amdgpu.exports.allow_undefined_version = false),
    valued("exclude-libs", "LIST", |r, v| {
        v.text().map(|list| r.options.amdgpu.exports.excluded_libraries.extend(list.split([',', ':']).map(String::from)))
    }),
    flag("Bsymbolic", |r| r.options.amdgpu.exports.symbolic = Symbolic::All),
    flag("Bsymbolic-functions", |r| r.options.amdgpu.exports.symbolic = Symbolic::Functions),
    flag("Bsymbolic-non-weak", |r| r.options.amdgpu.exports.symbolic = Symbolic::NonWeak),
    flag("Bsymbolic-non-weak-functions", |r| r.options.amdgpu.exports.symbolic = Symbolic::NonWeakFunctions),
    flag("Bno-symbolic", |r| r.options.amdgpu.exports.symbolic = Symbolic::None),

    // Sections.
    flag("ignore-data-address-equality", |r| r.options.amdgpu.sections.ignore_data_address_equality = true),
    valued("O", "LEVEL", |r, v| {
        v.number().map(|number| r.options.amdgpu.sections.merging = [Merging::None, Merging::Equal, Merging::Tails][number.min(2) as usize])
    }),
    valued("compress-debug-sections", "METHOD", |r, v| {
        let method = v.choice(&[("none", None), ("zlib", Some(Method::Zlib)), ("zstd", Some(Method::Zstd))]);
        method.map(|method| r.options.amdgpu.sections.compress_debug = method)
    }),
    flag("q emit-relocs", |r| r.options.amdgpu.sections.emit_relocations = true),
    flag("eh-frame-hdr", |r| r.options.amdgpu.sections.eh_frame_header = true),
    flag("no-eh-frame-hdr", |r| r.options.amdgpu.sections.eh_frame_header = false),
    valued("build-id", "[STYLE]", |r, v| build_id(&v).map(|style| r.options.amdgpu.sections.build_id = style)),
    flag("force-group-allocation", |r| r.options.amdgpu.sections.dissolve_groups = true),
    flag("unique", |r| r.options.amdgpu.sections.unique_orphans = true),
    valued("orphan-handling", "MODE", |r, v| {
        let severity = v.choice(&[("place", None), ("warn", Some(Severity::Warning)), ("error", Some(Severity::Error))]);
        severity.map(|severity| r.options.amdgpu.sections.report_orphans = severity)
    }),
    valued("sort-section", "KEY", |r, v| {
        done(r.options.amdgpu.sections.sort.insert(v.choice(&[("name", Sort::Name), ("alignment", Sort::Alignment)])?))
    }),
    valued("symbol-ordering-file", "FILE", |r, v| read(r, &v).map(|file| r.options.amdgpu.sections.symbol_order = Some(file))),
    flag("warn-symbol-ordering", |r| r.options.amdgpu.sections.quiet_symbol_order = false),
    flag("no-warn-symbol-ordering", |r| r.options.amdgpu.sections.quiet_symbol_order = true),

    // Segments.
    valued("image-base", "ADDRESS", |r, v| done(r.options.amdgpu.segments.image_base.insert(v.number()?))),
    valued("section-start", "SECTION=ADDRESS", |r, v| section_start(r, &v, "")),
    valued("Ttext", "ADDRESS", |r, v| section_start(r, &v, ".text=")),
    valued("Tdata", "ADDRESS", |r, v| section_start(r, &v, ".data=")),
    valued("Tbss", "ADDRESS", |r, v| section_start(r, &v, ".bss=")),
    flag("n nmagic", |r| r.options.amdgpu.segments.paging = Paging::Unpaged),
    flag("N omagic", |r| r.options.amdgpu.segments.paging = Paging::OneSegment),
    flag("no-nmagic no-omagic", |r| r.options.amdgpu.segments.paging = Paging::Paged),
    flag("rosegment", |r| r.options.amdgpu.segments.join_read_only = false),
    flag("no-rosegment", |r| r.options.amdgpu.segments.join_read_only = true),
    flag("check-sections", |r| r.options.amdgpu.segments.allow_overlaps = false),
    flag("no-check-sections", |r| r.options.amdgpu.segments.allow_overlaps = true),
    valued("dynamic-linker", "PATH", |r, v| done(r.options.amdgpu.segments.interpreter.insert(v.text()?))),
    flag("no-dynamic-linker", |r| r.options.amdgpu.segments.interpreter = None),

    // The dynamic section.
    valued("h soname", "NAME", |r, v| done(r.options.amdgpu.dynamic.soname.insert(v.text()?))),
    valued("R rpath", "PATH", |r, v| v.text().map(|text| r.options.amdgpu.dynamic.run_paths.push(text))),
    flag("enable-new-dtags", |r| r.options.amdgpu.dynamic.old_run_path_tag = false),
    flag("disable-new-dtags", |r| r.options.amdgpu.dynamic.old_run_path_tag = true),
    valued("hash-style", "STYLE", |r, v| {
        let omitted = v.choice(&[("sysv", (true, false)), ("gnu", (false, true)), ("both", (false, false))]);
        omitted.map(|omitted| (r.options.amdgpu.dynamic.no_gnu_hash, r.options.amdgpu.dynamic.no_sysv_hash) = omitted)
    }),
    valued("init", "SYMBOL", |r, v| done(r.options.amdgpu.dynamic.init.insert(v.text()?))),
    valued("fini", "SYMBOL", |r, v| done(r.options.amdgpu.dynamic.fini.insert(v.text()?))),
    flag("apply-dynamic-relocs", |r| r.options.amdgpu.dynamic.store_addends = true),
    flag("no-apply-dynamic-relocs", |r| r.options.amdgpu.dynamic.store_addends = false),
    valued("pack-dyn-relocs", "FORMAT", |_, v| if v.raw == "none" { Ok(()) } else { unreadable_relocations("--pack-dyn-relocs") }),
];

/// These are about shared libraries, groups (which lld's archive rule makes needless), other targets
/// or the form of messages.
#[rustfmt::skip]
pub const IGNORED: &[Row] = &[
    flag("( ) start-group end-group as-needed no-as-needed static Bstatic Bdynamic dn dy non_shared call_shared \
          allow-shlib-undefined no-allow-shlib-undefined no-copy-dt-needed-entries no-add-needed nostdlib EL \
          relax no-relax sort-common no-warn-common warn-once no-warn-mismatch no-warn-backrefs no-fortran-common \
          gnu-unique demangle no-demangle no-color-diagnostics mmap-output-file no-mmap-output-file \
          no-call-graph-profile-sort ignore-function-address-equality no-gdb-index no-keep-memory Qy \
          no-branch-to-branch no-debug-names no-execute-only no-xosegment merge-exidx-entries no-merge-exidx-entries \
          no-optimize-bb-jumps pcrel-optimize no-pcrel-optimize no-power10-stubs no-relax-gp toc-optimize no-toc-optimize \
          target1-abs target1-rel no-use-android-relr-tags warn-ifunc-textrel no-warn-ifunc-textrel vs-diagnostics", |_| {}),
    valued("call-graph-profile-sort", "MODE", |_, v| v.choice(&[("none", ())])),
    valued("rpath-link sysroot plugin time-trace-granularity target2", "VALUE", |_, _| Ok(())),
    valued("color-diagnostics power10-stubs", "[WHEN]", |_, _| Ok(())),
    valued("rsp-quoting", "STYLE", |_, v| v.choice(&[("posix", ())])),
];

/// `-shared` wins over `-pie` and `-no-pie`, wherever they stand.
fn set_kind(request: &mut Request, kind: Kind) {
    if request.options.amdgpu.kind != Kind::Shared {
        request.options.amdgpu.kind = kind;
    }
}

/// Reads a file from the current folder or else from the library paths given so far.
fn read(request: &Request, value: &Value) -> Result<Text> {
    let in_library_paths =
        request.options.library_paths.iter().map(|folder| folder.join(value.path()));
    let found =
        [value.path()].into_iter().chain(in_library_paths).find(|path| value.files.exists(path));
    let path = found.unwrap_or_else(|| value.path());
    let bytes = value.files.open(&path)?;
    Ok(Text { name: path, bytes: bytes.to_vec() })
}

fn dynamic_list(request: &mut Request, value: Value) -> Result<()> {
    read(request, &value).map(|text| request.options.amdgpu.exports.dynamic_lists.push(text))
}

/// Addresses here are hexadecimal, with or without `0x`.
fn section_start(request: &mut Request, value: &Value, section: &str) -> Result<()> {
    let text = format!("{section}{}", value.text()?);
    let parsed = text.rsplit_once('=').and_then(|(name, address)| {
        Some((name.to_owned(), u64::from_str_radix(address.trim_start_matches("0x"), 16).ok()?))
    });
    let expected = if section.is_empty() {
        "SECTION=ADDRESS, in hexadecimal"
    } else {
        "a hexadecimal address"
    };
    let Some(start) = parsed else { return value.invalid(expected) };
    request.options.amdgpu.segments.section_starts.push(start);
    Ok(())
}

fn build_id(value: &Value) -> Result<Option<BuildId>> {
    let text = value.text()?;
    if let Some(digits) = text.strip_prefix("0x") {
        let byte = |pair: &[u8]| u8::from_str_radix(std::str::from_utf8(pair).ok()?, 16).ok();
        let bytes: Option<_> = digits.as_bytes().rchunks(2).rev().map(byte).collect();
        return bytes.map_or_else(
            || value.invalid("hexadecimal digits"),
            |bytes| Ok(Some(BuildId::Fixed(bytes))),
        );
    }
    let sizes =
        [("", 20), ("sha1", 20), ("tree", 20), ("md5", 16), ("uuid", 16), ("fast", 8), ("none", 0)];
    Ok(Some(value.choice(&sizes)?).filter(|&size| size > 0).map(BuildId::Digest))
}
