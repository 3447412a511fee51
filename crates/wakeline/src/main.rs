//! The `wakeline` program: command line, settings and wiring.

mod cli;
mod commands;
mod import;
mod lock;
mod progress;
mod settings;
mod supervisor;
mod terminal;
mod wiring;
mod wizard;

use std::process::ExitCode;

use wakeline_core::ErrorKind;

// The fuzz tests bring one that counts.
#[cfg(not(test))]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    // Each thread's heap would take whole huge pages, which costs a quarter more memory and saves no time.
    #[cfg(target_os = "linux")]
    let _ = nix::sys::prctl::set_thp_disable(true);
    let cli = cli::parse();
    terminal::start_logging(cli.verbose, cli.log_format);
    match commands::execute(cli) {
        Ok(commands::Verdict::Fine) => ExitCode::SUCCESS,
        Ok(commands::Verdict::Failed) => ExitCode::FAILURE,
        Err(error) => {
            terminal::report(&error);
            ExitCode::from(if error.kind == ErrorKind::Settings { 2 } else { 1 })
        }
    }
}
