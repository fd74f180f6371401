//! The readers and writers of containers and bitcode: round trips, and damaged input.

use gpuld_formats::bitcode::{self, Bitcode};
use gpuld_formats::bundle::{self, Compression};
use gpuld_formats::cuda::{Arch, Variant};
use gpuld_formats::elf::Elf;
use gpuld_formats::offload_binary::{self, ImageKind, OffloadKind};
use gpuld_formats::{Parts, Result, archive, fatbin};
use gpuld_testsuite::{case_path, entries};
use object::elf::{STV_HIDDEN, STV_PROTECTED};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(case_path("containers/recorded/inputs").join(name)).unwrap()
}

#[test]
fn bitcode_of_each_llvm_gives_the_same_symbols() {
    for version in [19, 22, 23] {
        let bytes = fixture(&format!("device-{version}.bc"));
        let file = Bitcode::parse(&bytes).unwrap();
        assert_eq!((file.llvm_version(), file.triple), (Some(version), "amdgcn-amd-amdhsa"));
        let names = |is: fn(&bitcode::Symbol) -> bool| {
            let names =
                file.symbols.iter().filter(|it| is(it)).map(|it| str::from_utf8(it.name).unwrap());
            // Clang adds symbols of its own.
            let mut names: Vec<_> = names.filter(|name| !name.starts_with("__")).collect();
            names.sort();
            names.join(" ")
        };
        assert_eq!(names(|it| it.is_defined()), "entry grouped hidden kept replaceable tentative");
        assert_eq!(names(|it| !it.is_defined()), "needed optional");
        assert_eq!(names(|it| it.is_weak()), "grouped optional replaceable");
        assert_eq!(names(|it| !it.is_function()), "grouped hidden kept tentative");
        assert_eq!(names(|it| it.is_used()), "kept");
        assert_eq!(names(|it| it.is_common()), "tentative");
        assert_eq!(names(|it| it.comdat == Some(it.name)), "grouped");
        assert_eq!(names(|it| it.visibility() == STV_HIDDEN), "hidden");
        assert_eq!(names(|it| it.visibility() == STV_PROTECTED && !it.is_function()), "kept");
        assert_eq!(bitcode::kernels(&bytes).unwrap(), [b"entry"]);
    }
}

#[test]
fn bitcode_without_a_symbol_table_says_so() {
    let error = Bitcode::parse(&fixture("no-symbol-table.bc")).unwrap_err();
    assert!(error.to_string().contains("no symbol table"), "{error}");
}

#[test]
fn an_offload_binary_of_version_2_holds_several_images() {
    let words = |words: &[u64]| words.iter().flat_map(|it| it.to_le_bytes()).collect::<Vec<_>>();
    let header = words(&[0x2_ad10_ff10, 152, 32, 2]);
    let entries = words(&[0x4_0002, 112, 1, 148, 1, 0x1_0001, 112, 0, 149, 3]);
    let file = [&header, &entries, &words(&[136, 141, 6]), &b"arch\0gfx90a!abcd"[..]].concat();
    let entries = offload_binary::parse(&file).unwrap();
    let found: Vec<_> = entries.iter().map(|it| (it.offload_kind, it.arch(), it.image)).collect();
    assert_eq!(found, [(OffloadKind::Hip, "gfx90a", &b"a"[..]), (OffloadKind::OpenMp, "", b"bcd")]);
}

/// Runs every reader as deep as it gets; each may fail.
fn read_as_everything(bytes: &[u8]) -> [Result<()>; 7] {
    let in_bundles = || {
        for piece in bundle::split(bytes)? {
            bundle::parse(&bundle::expand(piece)?)?;
        }
        Ok(())
    };
    let in_fatbins = || {
        let mut entries = fatbin::parse(bytes)?.into_iter().flat_map(|it| it.entries);
        entries.try_for_each(|entry| entry.contents().map(drop))
    };
    [
        in_bundles(),
        in_fatbins(),
        offload_binary::parse(bytes).map(drop),
        Bitcode::parse(bytes).map(drop),
        bitcode::kernels(bytes).map(drop),
        bitcode::section_contents(bytes, offload_binary::SECTION_NAME).map(drop),
        Elf::parse(bytes).and_then(|file| bundle::sections::strip(&file)).map(drop),
    ]
}

#[test]
fn no_reader_takes_a_truncated_file() {
    for name in ["compressed-19.bc", "lz4.fatbin", "zstd.fatbin", "bundled.o"] {
        let whole = fixture(name);
        assert!(read_as_everything(&whole).iter().any(Result::is_ok), "{name}");
        for size in 1..whole.len() {
            assert!(
                read_as_everything(&whole[..size]).iter().all(Result::is_err),
                "{name} at {size}"
            );
        }
    }
}

fn images() -> impl Strategy<Value = Vec<(String, Vec<u8>)>> {
    vec(("[a-z0-9:+_.-]{1,40}", vec(any::<u8>(), 0..200)), 0..5)
}

fn borrowed(images: &[(String, Vec<u8>)]) -> Vec<(&str, &[u8])> {
    images.iter().map(|(id, image)| (&id[..], &image[..])).collect()
}

fn pairs<'a>(entries: Result<Vec<bundle::Entry<'a>>>) -> Vec<(&'a str, &'a [u8])> {
    entries.unwrap().iter().map(|entry| (entry.id, entry.image)).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn bundles_round_trip(images in images(), align in 0..100u64, version in 1..=3u16) {
        let images = borrowed(&images);
        let plain = bundle::write(&images, align);
        let compressed = bundle::compress(&plain, Compression { version, level: 1 }).unwrap();
        let run = [plain.join(), vec![0; align as usize].into(), compressed.join()].concat().repeat(2);
        let bundles = bundle::split(&run).unwrap();
        prop_assert_eq!(bundles.len(), 4);
        for piece in bundles {
            let piece = bundle::expand(piece).unwrap();
            prop_assert_eq!(&pairs(bundle::parse(&piece)), &images);
        }
    }

    #[test]
    fn text_bundles_round_trip(images in images(), comment in select(&["//", "#", ";"][..])) {
        let images = borrowed(&images);
        let text = bundle::text::write(&images, comment).join();
        prop_assert_eq!(pairs(bundle::text::parse(&text, comment)), images);
    }

    #[test]
    fn bundle_sections_round_trip(images in images()) {
        let (host, images) = (fixture("bundled.o"), borrowed(&images));
        let bundled = bundle::sections::write(&Elf::parse(&host).unwrap(), &images).unwrap().join();
        prop_assert_eq!(pairs(bundle::sections::parse(&Elf::parse(&bundled).unwrap())), images);
    }

    #[test]
    fn archives_round_trip(images in images()) {
        let members = images.iter().map(|(name, image)| (name.clone().into(), Parts::from(image)));
        let file = archive::write(members.collect()).unwrap().join();
        let members = archive::members(&file).unwrap();
        let found = members.iter().map(|it| (str::from_utf8(it.name).unwrap(), it.bytes.unwrap()));
        prop_assert_eq!(found.collect::<Vec<_>>(), borrowed(&images));
    }

    #[test]
    fn offload_binaries_round_trip(
        images in images(),
        strings in vec(("[ab]{0,4}", "[ab]{0,4}"), 0..5),
        kind in 0..9u16,
    ) {
        let entries: Vec<_> = images.iter().map(|(_, image)| offload_binary::Entry {
            image_kind: ImageKind(kind),
            offload_kind: OffloadKind::from_number(kind),
            flags: kind.into(),
            strings: strings.iter().map(|(key, value)| (key.as_bytes(), value.as_bytes())).collect(),
            image,
        }).collect();
        let run: Vec<u8> = entries.iter().flat_map(|entry| entry.write().join().to_vec()).collect();
        prop_assert_eq!(offload_binary::parse(&run).unwrap(), entries);
    }

    #[test]
    fn fatbins_round_trip(
        (identifier, options, body) in ("[a-z]{0,20}", "[a-z -]{0,20}", "[a-z;]{0,300}"),
        sm in 50..200u16,
        variant in select(&[Variant::Plain, Variant::Family, Variant::Specific][..]),
        compression in select(&[None, Some(fatbin::Compression::Lz4), Some(fatbin::Compression::BALANCED)][..]),
    ) {
        let (arch, text) = (Arch { sm, variant }, format!(".version 8.5\n{body}"));
        let mut image = fatbin::Image::ptx(arch, text.as_bytes(), options.as_bytes()).unwrap();
        (image.identifier, image.compression) = (identifier.as_bytes(), compression);
        let file = fatbin::write([image.clone(), image]).unwrap().join();
        let entry = fatbin::parse(&file).unwrap()[0].entries[1];
        prop_assert_eq!((entry.arch, entry.version), (arch, (8, 5)));
        prop_assert_eq!((entry.identifier, entry.options), (identifier.as_bytes(), options.as_bytes()));
        prop_assert_eq!(entry.contents().unwrap(), text.as_bytes());
    }

    #[test]
    fn no_reader_panics_on_damage(damage in vec(any::<(Index, u8)>(), 1..4)) {
        for path in entries(&case_path("containers/recorded/inputs")) {
            let mut bytes = std::fs::read(path).unwrap();
            for (place, byte) in &damage {
                *place.get_mut(&mut bytes) = *byte;
            }
            let _ = read_as_everything(&bytes);
        }
    }
}

/// Writing a file back relies on this: children lie in their parent, and ranges name their bytes.
#[test]
fn every_node_of_a_host_file_knows_its_bytes() {
    use gpuld_formats::embedded::{Node, Part};
    fn count_entries(node: &Node, buffer: &[u8]) -> usize {
        assert_eq!(&buffer[node.range.start as usize..node.range.end as usize], node.bytes);
        let children = node.children(&|decoded| decoded.leak()).unwrap();
        let count = |child: &Node| {
            if child.is_decoded && !node.is_decoded {
                return count_entries(child, child.bytes);
            }
            assert!(node.range.start <= child.range.start && child.range.end <= node.range.end);
            count_entries(child, buffer)
        };
        let is_entry = matches!(
            node.part,
            Part::BundleEntry(_) | Part::OffloadEntry(_) | Part::FatbinEntry(_)
        );
        usize::from(is_entry) + children.iter().map(count).sum::<usize>()
    }
    for name in [
        "inspect/built/libhip.so",
        "inspect/built/libmixed.a",
        "inspect/built/compressed.hipfb",
        "offload/recorded/nvcc/main.o",
        "offload/recorded/hip/main.o",
    ] {
        let bytes = std::fs::read(gpuld_testsuite::case_path(name)).unwrap();
        assert!(count_entries(&Node::file(&bytes), &bytes) > 0, "{name}");
    }
}
