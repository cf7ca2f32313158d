//! The facts that `doctor` reports.

use std::path::Path;

use longreach_protocol::ops::{Capacity, Examine, Examined, System};
use longreach_protocol::{Code, Error, Result};
use nix::unistd::{AccessFlags, access};

use crate::dispatch::{Context, Handle, Stream};
use crate::git;

impl Handle for Examine {
    fn handle(self, _: Context, _: Stream<Self>) -> Result<Examined> {
        let path = self.workspace.as_path();
        let names = rustix::system::uname();
        let system = System {
            os: ["/etc/os-release", "/usr/lib/os-release"]
                .iter()
                .find_map(|file| field(file, "PRETTY_NAME", '=')),
            kernel: format!(
                "{} {}",
                names.sysname().to_string_lossy(),
                names.release().to_string_lossy()
            ),
            architecture: names.machine().to_string_lossy().into_owned(),
            cpu: ["model name", "Model"].iter().find_map(|name| field("/proc/cpuinfo", name, ':')),
            cores: std::thread::available_parallelism().ok().map(|cores| cores.get() as u64),
            memory: memory(),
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
    if !path.metadata().map_err(|error| Error::io("use it", error))?.is_dir() {
        return Err(Error::new(Code::WrongKind, "it is not a directory"));
    }
    access(path, AccessFlags::R_OK | AccessFlags::X_OK)
        .map_err(|error| Error::io("enter it", error))?;
    Ok(access(path, AccessFlags::W_OK).is_ok())
}

/// The value of the first line of `file` that reads `name`, `separator`, value.
fn field(file: &str, name: &str, separator: char) -> Option<String> {
    let text = std::fs::read_to_string(file).ok()?;
    let (_, value) = text
        .lines()
        .filter_map(|line| line.split_once(separator))
        .find(|(key, _)| key.trim() == name)?;
    Some(value.trim().trim_matches(['"', '\'']).to_owned())
}

fn memory() -> Option<Capacity> {
    let bytes = |name| {
        Some(field("/proc/meminfo", name, ':')?.strip_suffix(" kB")?.parse::<u64>().ok()? << 10)
    };
    let machine = Capacity { total: bytes("MemTotal")?, available: bytes("MemAvailable")? };
    let group = field("/proc/self/cgroup", "0", ':').unwrap_or_default();
    let root = Path::new("/sys/fs/cgroup");
    let own = root.join(group.trim_start_matches([':', '/']));
    let limits =
        own.ancestors().take_while(|group| group.starts_with(root)).filter_map(group_memory);
    Some(limits.fold(machine, |least, limit| Capacity {
        total: least.total.min(limit.total),
        available: least.available.min(limit.available),
    }))
}

/// `None` for a control group without a limit.
fn group_memory(group: &Path) -> Option<Capacity> {
    let number = |name| std::fs::read_to_string(group.join(name)).ok()?.trim().parse::<u64>().ok();
    let total = number("memory.max")?;
    let reclaimable =
        field(group.join("memory.stat").to_str()?, "inactive_file", ' ')?.parse().ok()?;
    Some(Capacity {
        total,
        available: total.saturating_sub(number("memory.current")?.saturating_sub(reclaimable)),
    })
}

fn disk(path: &Path) -> Option<Capacity> {
    let facts = rustix::fs::statvfs(path).ok()?;
    Some(Capacity {
        total: facts.f_blocks * facts.f_frsize,
        available: facts.f_bavail * facts.f_frsize,
    })
}
