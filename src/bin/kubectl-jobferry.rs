//! Makes `kubectl jobferry` work: it becomes the `jobferry` that was installed beside it.

use std::{
    env,
    os::unix::process::CommandExt,
    process::{Command, ExitCode},
};

fn main() -> ExitCode {
    let error = match env::current_exe() {
        Ok(own) => Command::new(own.with_file_name("jobferry")).arg0(own).args(env::args_os().skip(1)).exec(),
        Err(error) => error,
    };
    eprintln!("error: cannot run the jobferry beside kubectl-jobferry: {error}");
    ExitCode::FAILURE
}
