//! Compression gets better, and stays one that the code's own runtime reads.

use super::*;
use gpuld_formats::compress::{Effort, Method, decompress};
use gpuld_testsuite::Sandbox;

fn methods(file: &[u8], flags: &str) -> Vec<Option<Method>> {
    let slimmed = slim(file, flags);
    let contents =
        |bytes| Vec::from_iter(entries(bytes).iter().map(|entry| entry.contents().unwrap()));
    assert_eq!(contents(slimmed.bytes()), contents(file));
    entries(slimmed.bytes()).iter().map(fatbin::Entry::compression).collect()
}

#[test]
fn cuda_12_gets_zstd_only_when_told() {
    let (old, new) = (fatbin_of("sm_80", "12.9"), fatbin_of("sm_80", "13.0"));
    assert_eq!(methods(&new, ""), [Some(Method::Zstd)]);
    assert_eq!(methods(&new, "--compress-mode=speed"), [Some(Method::Lz4)]);
    assert_eq!(methods(&new, "--compress-mode=none"), [None]);
    assert_eq!(methods(&old, ""), [Some(Method::Lz4)]);
    assert_eq!(methods(&old, "--compress-mode=max"), [Some(Method::Lz4)]);
    assert_eq!(methods(&old, "--force-zstd"), [Some(Method::Zstd)]);
    // A driver for the first entry has to get past the second.
    let mixed =
        fatbin::write([images("sm_80", "12.9"), images("sm_100", "13.0")].concat()).unwrap();
    assert_eq!(methods(&joined(mixed), ""), [Some(Method::Lz4); 2]);
}

#[test]
fn a_mode_that_cannot_apply_is_named() {
    for file in [fatbin_of("sm_80", "12.9"), bundle_of("gfx906")] {
        assert!(warnings(&slim(&file, "--compress-mode=balance")).contains("may not read zstd"));
        assert_eq!(warnings(&slim(&file, "--compress-mode=balance --force-zstd")), "");
        assert_eq!(warnings(&slim(&file, "")), "");
    }
}

#[test]
fn a_bundle_keeps_its_form_unless_told() {
    let plain = bundle_of("gfx906 gfx1030 gfx1100");
    assert_eq!(slim(&plain, "").bytes(), plain);
    let forced = slim(&plain, "--force-zstd");
    assert!(forced.bytes().starts_with(b"CCOB\x02\0\x01\0"));
    assert_eq!(bundle::expand(forced.bytes()).unwrap(), plain);

    let with_zlib = {
        let stream = gpuld_formats::compress::compress(Method::Zlib, &plain, Some(1)).unwrap();
        let size = (plain.len() as u32).to_le_bytes();
        [&b"CCOB\x01\0\0\0"[..], &size, &[0; 8], &stream].concat()
    };
    let with_zstd = |version| {
        joined(
            bundle::compress(&plain.clone().into(), bundle::Compression { version, level: -5 })
                .unwrap(),
        )
    };
    for compressed in [with_zlib, with_zstd(1), with_zstd(2), with_zstd(3)] {
        let slimmed = slim(&compressed, "--arch=gfx1030");
        assert_eq!(slimmed.bytes()[..8], compressed[..8]);
        assert_eq!(names_in_bundle(slimmed.bytes()), "gfx1030");
        assert!(slim(&compressed, "").bytes().len() < compressed.len());
    }
}

/// A block of noise, and the same again after nine megabytes of zeros.
fn far_repeat() -> Vec<u8> {
    let states = std::iter::successors(Some(1u32), |state| {
        Some(state.wrapping_mul(1664525).wrapping_add(1013904223))
    });
    let noise = Vec::from_iter(states.take(50_000).map(|state| (state >> 24) as u8));
    [&noise[..], &vec![0; 9 << 20], &noise].concat()
}

#[test]
fn only_our_own_modes_have_a_wider_window_than_fatbinary() {
    let image = far_repeat();
    for (effort, is_wide) in [(Effort::Balance, false), (Effort::Compact, true)] {
        let stream = effort.compress(&*image, image.len() as u64, 2).unwrap();
        assert_eq!(stream.len() < 60_000, is_wide, "{effort:?}");
        assert!(decompress(Method::Zstd, &stream, image.len() as u64).unwrap() == image);
    }
}

#[test]
fn the_number_of_threads_does_not_show() {
    let sandbox = Sandbox::empty();
    let cubin = [fixture("containers/recorded/inputs/90a.cubin"), far_repeat()].concat();
    let images = [&cubin[..], &cubin[..1 << 20]]
        .map(|bytes| Image::cubin("sm_90".parse().unwrap(), bytes).unwrap());
    sandbox.write("in", joined(fatbin::write(images).unwrap()));
    let outputs = [1, 2, 7].map(|threads| {
        sandbox
            .gpuld(&format!("slim in -o out --compress-mode=balance --threads={threads}"))
            .succeeds();
        sandbox.read("out")
    });
    assert!(outputs[0].len() < 200_000 && outputs[0] == outputs[1] && outputs[0] == outputs[2]);
}

#[test]
fn a_damaged_stream_is_an_error() {
    let mut file = slim(&fatbin_of("sm_80", "13.0"), "--compress-mode=balance").into_bytes();
    // The expanded size.
    file[16 + 57] += 1;
    let error = gpuld::slim(Input::new("file", &file), &SlimOptions::new()).unwrap_err();
    assert_eq!(error.diagnostics()[0].code(), gpuld::Code::BadInput, "{error}");
}
