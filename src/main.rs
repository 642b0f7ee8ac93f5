fn main() -> std::process::ExitCode {
    spanwise::cli::run()
}
