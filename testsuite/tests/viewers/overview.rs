//! `inspect` on more than fits a screen: stored sizes, the summary, filters, several files and wheels.

use super::{column, json_of, renamed, sandbox};
use gpuld_formats::bundle;
use serde_json::{Value, json};

fn sum(items: &Value, field: &str) -> u64 {
    column(items, field).as_array().unwrap().iter().map(|size| size.as_u64().unwrap()).sum()
}

fn kernels(report: &Value) -> Vec<&Value> {
    let images = report["images"].as_array().unwrap().iter();
    images.flat_map(|image| image["kernels"].as_array().unwrap()).collect()
}

#[test]
fn images_that_are_compressed_together_share_the_stored_bytes() {
    let sandbox = sandbox();
    let report = json_of(&sandbox, "inspect compressed.hipfb", 0);
    assert_eq!(sum(&report["images"], "stored_size"), report["size"]);
    assert!(sum(&report["images"], "size") > 4 * sum(&report["images"], "stored_size"));
    let plain = &json_of(&sandbox, "inspect libhip.so", 0)["images"];
    assert_eq!(column(plain, "stored_size"), column(plain, "size"));
}

#[test]
fn a_wheel_holds_the_images_of_its_members() {
    let sandbox = sandbox();
    let wheel = &json_of(&sandbox, "inspect package.whl", 0)["images"];
    let files = json_of(&sandbox, "inspect compressed.hipfb kernels.cubin libhip.so", 0);
    let files = files["files"].as_array().unwrap().iter();
    let loose: Value = files.flat_map(|file| file["images"].as_array().unwrap().clone()).collect();
    for field in ["target", "size", "stored_size", "compressed", "kernels"] {
        assert_eq!(column(wheel, field), column(&loose, field), "{field}");
    }
    assert_eq!(wheel[3]["path"], json!(["package/libhip.so", ".hip_fatbin"]));
    assert_eq!(column(wheel, "offset"), json!(vec![Value::Null; 7]));
    let path = sandbox.gpuld("extract package.whl --arch sm_80").succeeds();
    assert_eq!(sandbox.read(path.trim()), sandbox.read("kernels.cubin"));
}

#[test]
fn filters_by_target_and_name() {
    let sandbox = sandbox();
    let report = json_of(&sandbox, "inspect package.whl --arch 'gfx9*,sm_80' --name 'fill<*>'", 0);
    assert_eq!(column(&report["images"], "index"), json!([1, 2, 4, 6]));
    assert!(kernels(&report).iter().all(|kernel| kernel["name"] == "_Z4fillIiEvPT_"));
    assert_eq!(column(&report["duplicates"], "images"), json!([[1, 4, 6]]));
    let text = sandbox.gpuld("inspect kernels.hsaco --name _Z5scale --name counter").succeeds();
    assert_eq!(text.lines().count(), 5, "{text}");
    let text = sandbox.gpuld("inspect libhip.so kernels.cubin --arch sm_80").succeeds();
    assert!(text.starts_with("libhip.so: nothing matches\n\nkernels.cubin: 1 image"), "{text}");
    sandbox.gpuld("inspect libhip.so kernels.cubin --arch sm_80,sm90").fails_with(&["for sm90"]);
}

#[test]
fn top_takes_the_first_kernels_of_all_images() {
    let sandbox = sandbox();
    let figures = |line: &str, field: &str| {
        let report = json_of(&sandbox, &format!("inspect package.whl {line}"), 0);
        let mut figures =
            Vec::from_iter(kernels(&report).iter().map(|kernel| kernel[field].as_u64()));
        figures.sort_by(|a, b| b.cmp(a));
        figures
    };
    for (sort, field) in [("code", "code_size"), ("registers", "registers"), ("shared", "shared")] {
        assert_eq!(figures(&format!("--top 3 --sort {sort}"), field), figures("", field)[..3]);
    }
    let text = sandbox.gpuld("inspect libhip.so kernels.cubin --top 2").succeeds();
    assert_eq!(text.lines().filter(|line| line.contains("kernels.cubin:0")).count(), 2, "{text}");
}

#[test]
fn the_summary_adds_up() {
    let sandbox = sandbox();
    let images = &json_of(&sandbox, "inspect package.whl", 0)["images"];
    let summary = json_of(&sandbox, "inspect package.whl --summary", 0);
    for table in ["by_target", "by_kind", "by_file"] {
        for field in ["stored_size", "size"] {
            assert_eq!(sum(&summary[table], field), sum(images, field), "{table}");
        }
    }
    let members = ["package/libhip.so", "package/kernels.cubin", "package/compressed.hipfb"];
    assert_eq!(column(&summary["by_file"], "name"), json!(members));
    let copies = |table: &str| {
        let mut groups = summary[table].as_array().unwrap().iter();
        groups.find(|group| group["name"] == "fill").unwrap()["count"].clone()
    };
    assert_eq!((copies("templates"), copies("duplicates")), (json!(7), json!(4)));
}

#[test]
fn the_summary_tells_what_slim_would_save() {
    let sandbox = sandbox();
    let estimate = &json_of(&sandbox, "inspect libmixed.a --summary", 0)["slim"];
    let estimate: u64 =
        estimate.as_object().unwrap().values().map(|bytes| bytes.as_u64().unwrap()).sum();
    sandbox.gpuld("slim libmixed.a -o slimmed.a").succeeds();
    let saved = (sandbox.read("libmixed.a").len() - sandbox.read("slimmed.a").len()) as u64;
    assert!(saved > 0 && estimate.abs_diff(saved) <= saved / 4, "{estimate} for {saved}");
    assert_eq!(
        json_of(&sandbox, "inspect libmixed.a --summary --arch sm_80", 0)["slim"],
        Value::Null
    );
}

#[test]
fn the_summary_fits_one_screen() {
    let sandbox = sandbox();
    let mut line = String::from("inspect --summary libmixed.a package.whl kernels.o");
    for number in 0..30 {
        let id = format!("hip-amdgcn-amd-amdhsa--gfx{number}");
        sandbox
            .write(format!("{number}.bundle"), bundle::write(&[(&id, b"?".as_slice())], 1).join());
        let cubin = renamed(&sandbox.read("kernels.cubin"), "divide", &format!("name{number:02}"));
        sandbox.write(format!("{number}.cubin"), cubin);
        line += &format!(" {number}.bundle {number}.cubin {number}.cubin");
    }
    let text = sandbox.gpuld(&line).succeeds();
    assert_eq!(text.matches(" more)").count(), 5, "{text}");
    assert!(text.lines().count() <= 60 && text.lines().all(|line| line.len() <= 120), "{text}");
}
