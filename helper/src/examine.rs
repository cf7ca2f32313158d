//! The facts that `doctor` reports.

use std::path::Path;

use longreach_protocol::ops::{Capacity, Examine, Examined, System};
use longreach_protocol::{Code, Error, Result};
use nix::unistd::{AccessFlags, access};

use crate::dispatch::{Context, Handle, Stream};
use crate::platform::field;
use crate::{git, memory};

impl Handle for Examine {
    fn handle(self, _: Context, _: Stream<Self>) -> Result<Examined> {
        let path = self.workspace.as_path();
        let names = rustix::system::uname();
        let system = System {
            os: ["/etc/os-release", "/usr/lib/os-release"]
                .iter()
                .find_map(|file| field(file.as_ref(), "PRETTY_NAME", '=')),
            kernel: format!(
                "{} {}",
                names.sysname().to_string_lossy(),
                names.release().to_string_lossy()
            ),
            architecture: names.machine().to_string_lossy().into_owned(),
            cpu: ["model name", "Model"]
                .iter()
                .find_map(|name| field("/proc/cpuinfo".as_ref(), name, ':')),
            cores: std::thread::available_parallelism().ok().map(|cores| cores.get() as u64),
            memory: memory::capacity(),
            disk: path.ancestors().find_map(disk),
        };
        let worktree = path.canonicalize().map_or(Ok(None), |real| git::describe_worktree(&real));
        Ok(Examined {
            system,
            workspace: workspace(path).map_err(|error| error.at(path)),
            worktree,
        })
    }
}

fn workspace(path: &Path) -> Result<bool> {
    if !path.metadata().map_err(|error| Error::io(&format!("use {path:?}"), error))?.is_dir() {
        return Err(Error::new(Code::WrongKind, "it is not a directory"));
    }
    access(path, AccessFlags::R_OK | AccessFlags::X_OK)
        .map_err(|error| Error::io("enter it", error))?;
    Ok(access(path, AccessFlags::W_OK).is_ok())
}

fn disk(path: &Path) -> Option<Capacity> {
    let facts = rustix::fs::statvfs(path).ok()?;
    Some(Capacity {
        total: facts.f_blocks * facts.f_frsize,
        available: facts.f_bavail * facts.f_frsize,
    })
}
