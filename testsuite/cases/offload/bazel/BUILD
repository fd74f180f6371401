load(":gpuld.bzl", "gpuld_device_link")

[(
    gpuld_device_link(
        name = flow + "_device",
        srcs = glob([flow + "/*.o"]),
        compiler = compiler,
        gpuld = "gpuld",
        scripts = ["budgets.ld"],
    ),
    cc_binary(
        name = flow + "_app",
        srcs = glob([flow + "/*.o"]) + [flow + "_device", "rt.c"],
    ),
) for flow, compiler in [("nvcc", "nvcc"), ("hip", "clang")]]

gpuld_device_link(
    name = "over_budget",
    srcs = glob(["nvcc/*.o"]),
    gpuld = "gpuld",
    scripts = ["tight.ld"],
)
