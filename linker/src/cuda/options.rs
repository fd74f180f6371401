use gpuld_formats::cuda::Arch;

/// The options that only a cubin link has. They follow nvlink's.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// The target; by default that of the inputs, if they agree on one.
    pub arch: Option<Arch>,
    /// `-g`: keep unreachable functions, and the symbols of shared variables.
    pub debug: bool,
    /// With `debug`, leave the debug sections out all the same.
    pub suppress_debug_info: bool,
    /// List the applied relocations in `.nv.resolvedrela.*`.
    pub preserve_relocs: bool,
    /// If there are any, only kernels whose names contain one of these are kept.
    pub kernels_used: Vec<String>,
    /// Variables whose names contain one of these are not collected. Given alone, this makes nvlink
    /// drop every kernel, which only `--no-repair` repeats.
    pub variables_used: Vec<String>,
    /// Collect also the variables that the host registers or could look up, unless it is known to use them.
    pub gc_variables: bool,
    /// The inputs were taken from host objects that may use any of their named variables.
    pub has_unseen_host_code: bool,
    /// Keep the kernels that the host objects say they never launch.
    pub ignore_host_info: bool,
    /// Link libcudadevrt even if nothing refers to it.
    pub keep_system_libraries: bool,
    pub suppress_stack_size_warning: bool,
    /// Say nothing of a host object that has no code for the target while others have.
    pub suppress_arch_warning: bool,
    /// Put the calls of each function that stays among the report's explanations.
    pub list_calls: bool,
    /// `-dlto`: where a module has LTO IR, that is what is linked.
    pub lto: bool,
}
