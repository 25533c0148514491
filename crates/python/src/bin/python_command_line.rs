//! The `pulsefold` program.

fn main() -> std::process::ExitCode {
    pulsefold::main()
}
