//! The command line: parsing and printing only.

pub fn run() -> std::process::ExitCode {
    std::process::ExitCode::FAILURE
}
