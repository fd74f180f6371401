fn main() -> std::process::ExitCode {
    gpuld::cli::main()
}
