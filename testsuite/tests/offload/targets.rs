use crate::project::{Project, device_object};

/// Links objects with these images in every rotation of their order, forwards and backwards.
#[track_caller]
fn assert_links(objects: &[&[&str]], expected: &[&str]) {
    let project = Project::new();
    let mut names = Vec::new();
    for (index, images) in objects.iter().enumerate() {
        project.hip(&format!("u{index}_"), "", images);
        names.push(format!("u{index}_.o"));
    }
    for turn in 0..2 * names.len() {
        if turn == names.len() {
            names.reverse()
        } else {
            names.rotate_left(1)
        }
        project.wrap(&format!("--emit-fatbin-only {} -o out", names.join(" "))).succeeds();
        assert_eq!(project.bundled("out"), expected, "{names:?}");
    }
}

#[test]
fn code_for_any_setting_joins_each_variant() {
    let objects: &[&[&str]] =
        &[&["gfx90a +any"], &["gfx90a:xnack+ +on any"], &["gfx90a:xnack- +off any"]];
    assert_links(objects, &["gfx90a:xnack- any off", "gfx90a:xnack+ any on"]);
}

#[test]
fn settings_of_different_features_combine() {
    let objects: &[&[&str]] = &[&["gfx90a:sramecc- +a b"], &["gfx90a:xnack+ +b"]];
    assert_links(objects, &["gfx90a:sramecc-:xnack+ a b"]);
}

#[test]
fn each_object_gives_only_its_best_image() {
    let objects: &[&[&str]] =
        &[&["gfx90a +f +plain", "gfx90a:xnack+ +f +tuned"], &["gfx90a +user f"]];
    assert_links(objects, &["gfx90a:xnack+ f tuned user", "gfx90a f plain user"]);
}

#[test]
fn generic_processors_stay_apart() {
    assert_links(&[&["gfx900 +a", "gfx9-generic +b"]], &["gfx900 a", "gfx9-generic b"]);
}

#[test]
fn sources_that_ld_r_has_joined_each_give_an_image() {
    let project = Project::new();
    project.hip("a", "", &["gfx90a +a"]);
    project.hip("b", "", &["gfx90a:xnack+ +b a"]);
    project.hip("c", "", &["gfx90a +c", "gfx90a:xnack+ +c"]);
    project.sh("ld -r a.o b.o c.o -o all.o; gpuld wrap --emit-fatbin-only all.o -o out").succeeds();
    assert_eq!(project.bundled("out"), ["gfx90a:xnack+ a b c"]);
}

#[test]
fn an_object_without_code_for_a_target_is_named() {
    let project = Project::new();
    project.hip("a", "", &["gfx90a +a b", "gfx1100 +a b"]);
    project.hip("b", "", &["gfx90a +b"]);
    let parts =
        ["no device code for gfx1100 in b.o", "undefined symbol: b", "device link for gfx1100"];
    project.wrap("--emit-object a.o b.o -o out").fails_with(&parts);
}

#[test]
fn an_image_under_a_wrong_label_is_refused() {
    let project = Project::new();
    project.write("k.o", device_object("gfx1100", "+k"));
    project
        .gpuld("package -o a.out --image=file=k.o,triple=amdgcn-amd-amdhsa,arch=gfx90a,kind=hip")
        .succeeds();
    project.wrap("--emit-fatbin-only a.out -o out").fails_with(&["a.out", "gfx90a", "gfx1100"]);
}
