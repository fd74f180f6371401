"""A device link that needs no toolkit. docs/build-systems.md has an example."""

def _gpuld_device_link(ctx):
    output = ctx.actions.declare_file(ctx.label.name + ".o")
    command = ctx.actions.args().add_all(["dlink"] if ctx.attr.compiler == "nvcc" else ["wrap", "--emit-object"])
    words = ctx.actions.args().use_param_file("@%s").set_param_file_format("shell")
    words.add_all(ctx.files.srcs).add_all(ctx.attr.options).add("-o", output)
    words.add_all(ctx.files.scripts, format_each = "--device-linker=--script=%s")

    # A program in the workspace's top folder has no slash in its path, and would be looked for on PATH.
    gpuld = ctx.actions.declare_file(ctx.label.name + ".tools/gpuld")
    ctx.actions.symlink(output = gpuld, target_file = ctx.executable.gpuld, is_executable = True)
    ctx.actions.run(
        executable = gpuld,
        tools = [ctx.executable.gpuld],
        arguments = [command, words],
        inputs = ctx.files.srcs + ctx.files.scripts + ctx.files.data,
        outputs = [output],
        mnemonic = "GpuldDeviceLink",
        progress_message = "Linking the device code of %s" % ctx.label,
    )
    return [DefaultInfo(files = depset([output]))]

gpuld_device_link = rule(
    implementation = _gpuld_device_link,
    doc = "Links the device code of host objects, and gives the object that registers it.",
    attrs = {
        "srcs": attr.label_list(allow_files = True, mandatory = True, doc = "Objects, archives and shared libraries."),
        "compiler": attr.string(default = "nvcc", values = ["nvcc", "clang"], doc = "What compiled them."),
        "scripts": attr.label_list(allow_files = True, doc = "Linker scripts and budgets."),
        "data": attr.label_list(allow_files = True, doc = "Other files that the link reads."),
        "options": attr.string_list(doc = "Further options of gpuld dlink, or of gpuld wrap for clang."),
        "gpuld": attr.label(allow_single_file = True, executable = True, cfg = "exec", mandatory = True),
    },
)
