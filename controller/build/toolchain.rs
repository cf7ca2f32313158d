//! Finds a way to build a static helper with what is installed. `cross/setup` installs more.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use crate::Result;

pub struct Toolchain {
    pub cpu: String,
    method: Method,
}

enum Method {
    /// musl, with Zig as the C compiler. Without a ready standard library, that is built from source.
    Zig { zigbuild: PathBuf, builds_std: bool },
    /// musl, with rustup's standard library and `musl-gcc`.
    MuslGcc,
    /// A static glibc, which needs no extra tool.
    Glibc,
}

impl Toolchain {
    /// One for each CPU in `LONGREACH_HELPERS`, which must get musl; else the best for the CPU that
    /// the controller is built for.
    pub fn choose() -> Result<Vec<Self>> {
        for variable in ["LONGREACH_HELPERS", "LONGREACH_TOOLS"] {
            println!("cargo::rerun-if-env-changed={variable}");
        }
        if let Ok(cpus) = env::var("LONGREACH_HELPERS") {
            let missing =
                |cpu| format!("no musl toolchain for {cpu}; run `cross/setup {cpu}`").into();
            return cpus
                .split_whitespace()
                .map(|cpu| Self::musl(cpu)?.ok_or_else(|| missing(cpu)))
                .collect();
        }
        let cpu = env::var("CARGO_CFG_TARGET_ARCH")?;
        let glibc = Self { cpu: cpu.clone(), method: Method::Glibc };
        let chosen = Self::musl(&cpu)?.or((env::var("HOST")? == glibc.triple()).then_some(glibc));
        if chosen.is_none() {
            println!("cargo::warning=no toolchain for a Linux helper; `cross/setup` installs one");
        }
        Ok(chosen.into_iter().collect())
    }

    fn musl(cpu: &str) -> Result<Option<Self>> {
        let rustlib = PathBuf::from(rustc(&["--print", "sysroot"])?).join("lib/rustlib");
        let has_std = rustlib.join(format!("{cpu}-unknown-linux-musl")).is_dir();
        let own_zigbuild =
            Some(tools_directory().join("zig/bin/cargo-zigbuild")).filter(|path| path.exists());
        let is_native = env::var("HOST")?.starts_with(&format!("{cpu}-unknown-linux-"));

        let method = match on_path("cargo-zigbuild").or(own_zigbuild) {
            Some(zigbuild) if has_std || rustlib.join("src/rust/library").is_dir() => {
                Method::Zig { zigbuild, builds_std: !has_std }
            }
            _ if has_std && is_native && on_path("musl-gcc").is_some() => Method::MuslGcc,
            _ => return Ok(None),
        };
        Ok(Some(Self { cpu: cpu.to_owned(), method }))
    }

    pub fn libc(&self) -> &'static str {
        if matches!(self.method, Method::Glibc) { "glibc" } else { "musl" }
    }

    pub fn triple(&self) -> String {
        let environment = if matches!(self.method, Method::Glibc) { "gnu" } else { "musl" };
        format!("{}-unknown-linux-{environment}", self.cpu)
    }

    /// The equivalent of `cargo build` for this helper.
    pub fn command(&self) -> Result<Command> {
        let mut command = match &self.method {
            Method::Zig { zigbuild, .. } => Command::new(zigbuild),
            _ => Command::new(env::var("CARGO")?),
        };
        // What Cargo set for this script, or the user for the controller, does not fit the helper.
        const FOREIGN: [&str; 8] = [
            "CARGO_BUILD_TARGET",
            "CARGO_BUILD_BUILD_DIR",
            "CARGO_CFG_",
            "CARGO_ENCODED_RUSTFLAGS",
            "CARGO_FEATURE_",
            "CARGO_PROFILE_",
            "DEP_",
            "RUSTC_WORKSPACE_WRAPPER",
        ];
        for (name, _) in env::vars_os() {
            if FOREIGN.iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes())) {
                command.env_remove(name);
            }
        }
        let mut flags = String::from("-C target-feature=+crt-static");
        if let Method::Zig { zigbuild, builds_std } = &self.method {
            command.arg("zigbuild");
            let python = zigbuild.with_file_name("python3");
            command.envs(python.exists().then_some(("CARGO_ZIGBUILD_PYTHON_PATH", python)));
            if *builds_std {
                // Without backtraces, which a stripped helper could not name anyway.
                command.args(["-Zbuild-std=std,panic_unwind", "-Zbuild-std-features=panic-unwind"]);
                command.env("RUSTC_BOOTSTRAP", "1");
                flags += " -C link-self-contained=no";
            }
        } else {
            command.arg("build");
        }
        // No link is slow enough for these strategies of zstd.
        let unused = ["BTLAZY2", "BTOPT", "BTULTRA"]
            .map(|name| format!("-DZSTD_EXCLUDE_{name}_BLOCK_COMPRESSOR"));
        // No panic unwinds through C.
        let c_flags = unused.join(" ") + " -fno-asynchronous-unwind-tables -fno-unwind-tables";
        command.env(format!("CFLAGS_{}", self.triple().replace('-', "_")), c_flags);
        command.args(["--target", &self.triple()]).env("RUSTFLAGS", flags);
        Ok(command)
    }
}

/// The same directory as in `cross/setup`.
fn tools_directory() -> PathBuf {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    variable("LONGREACH_TOOLS").unwrap_or_else(|| {
        let cache = variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        cache.unwrap_or_default().join("longreach-tools")
    })
}

fn on_path(program: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?)
        .map(|directory| directory.join(program))
        .find(|path| path.is_file())
}

fn rustc(arguments: &[&str]) -> Result<String> {
    let output = Command::new(env::var("RUSTC")?).args(arguments).output()?;
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}
